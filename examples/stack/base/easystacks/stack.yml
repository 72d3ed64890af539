easyconfigs:
  - Hello-1.0.eb
