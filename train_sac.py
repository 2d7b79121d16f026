"""The same as `subgoal-sac train`."""

import sys

from subgoal_sac.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
