from convlab_bpl.cli import main

main()
