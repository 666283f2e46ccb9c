"""The `latent-jax` program."""

import sys

from latent_jax import interrupts


def main() -> int:
    interrupts.exit_on_ctrl_c()
    from latent_jax import cli  # Only now, so that Ctrl-C during the imports gives no traceback.

    return cli.main()


if __name__ == "__main__":
    sys.exit(main())
