"""The flags of the commands that play episodes. Each is the browser agent's argument."""

import argparse

from pipeline.cli.flags import add_flag

NAMES = ("allow_origins", "max_steps", "max_chars", "page_timeout", "thoughts")


def add_episode_flags(parser: argparse.ArgumentParser) -> None:
    text = "another origin that pages may use, as in https://example.com or *.example.com"
    add_flag(parser, "allow_origins", action="append", metavar="URL", help=text)
    add_flag(parser, "max_steps", type=int, metavar="N", help="the most replies (default: 15)")
    text = "the most characters of a page in a prompt (default: 12,000)"
    add_flag(parser, "max_chars", type=int, metavar="N", help=text)
    text = "for a page to respond (default: 30)"
    add_flag(parser, "page_timeout", type=float, metavar="SECONDS", help=text)
    text = "have the model give a reason before each action (default)"
    add_flag(parser, "thoughts", action=argparse.BooleanOptionalAction, help=text)
