from cate_sweep.cli import main

main()
