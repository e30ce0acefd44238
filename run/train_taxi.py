"""Train a policy on the taxi task. Takes the options of `convlab-bpl train`."""

import sys

from convlab_bpl.cli import main

if __name__ == "__main__":
    main(["train", "--task", "taxi", *sys.argv[1:]])
