"""`python -m rationale_plugins install`."""

import argparse

from rationale_plugins.common.errors import InputError
from rationale_plugins.compat.install import install_dependencies


def main() -> None:
    """Parse the command line and run the installer."""
    parser = argparse.ArgumentParser(prog="python -m rationale_plugins")
    parser.add_argument(
        "command", choices=["install"], help="add AllenNLP and spaCy's English model"
    )
    parser.parse_args()
    try:
        install_dependencies()
    except InputError as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
