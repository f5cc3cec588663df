# ctest reads this before it starts a test, so all of them, the examples included, fail on a warning.
set(ENV{TILEGRAD_STRICT} 1)
