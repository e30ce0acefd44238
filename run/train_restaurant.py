"""Train a policy on the restaurant task. Takes the options of `convlab-bpl train`."""

import sys

from convlab_bpl.cli import main

if __name__ == "__main__":
    main(["train", "--task", "restaurant", *sys.argv[1:]])
