"""The process of one job. It calls each function that its parent sends, until the pipe is closed."""

import pickle
import sys
from contextlib import suppress

if __name__ == "__main__":
    with suppress(EOFError):
        while True:
            pickle.load(sys.stdin.buffer)()
