"""Train a policy on MultiWOZ. Takes the options of `convlab-bpl train`."""

import sys

from convlab_bpl.cli import main

if __name__ == "__main__":
    main(["train", "--task", "multiwoz", *sys.argv[1:]])
