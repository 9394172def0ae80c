"""The `ctxopt` program. It is ready for Ctrl-C before it loads anything slow."""

import sys

from ctxopt.cli import interrupts


def main() -> None:
    interrupts.install()
    try:
        from ctxopt.cli.main import main as run

        run()
    except KeyboardInterrupt:
        print(interrupts.MESSAGE, file=sys.stderr)
        sys.exit(interrupts.EXIT_CODE)


if __name__ == "__main__":
    main()
