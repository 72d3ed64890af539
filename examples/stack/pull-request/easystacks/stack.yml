easyconfigs:
  - Hello-1.0.eb
  - Mandelbrot-1.2.eb
  - KmerIndex-2.0.eb
