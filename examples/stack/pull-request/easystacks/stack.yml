easyconfigs:
  - Hello-1.0.eb
  - Mandelbrot-1.2.eb:
      options:
        include-easyblocks: easyblocks/*.py
        rpath: false
  - KmerIndex-2.0.eb:
      options:
        include-easyblocks: easyblocks/*.py
        rpath: false
