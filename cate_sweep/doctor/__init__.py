"""`cate-sweep doctor`: checks that this machine can run a sweep, and says what to fix if it cannot."""
