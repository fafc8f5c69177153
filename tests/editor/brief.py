"""Runs the mmvis command with a training of only so many steps, which is the first argument."""

import sys

import mmvis.cli

if __name__ == "__main__":
    from mmvis.training import finetune_config, recipes

    finetune_config.SMALL = recipes.SMALL = recipes.SMALL._replace(least_steps=int(sys.argv[1]))
    finetune_config.EPOCHS = 1
    sys.exit(mmvis.cli.main(sys.argv[2:]))
