"""``python -m oarlock.distributed.launch``."""

from oarlock.distributed.launch import main

if __name__ == "__main__":
    main()
