"""What `--estimate` prints."""

from dataclasses import astuple

from ctxopt.core.wording import count
from ctxopt.experiment.measures import Estimate
from ctxopt.report import figures
from ctxopt.report.console import say, say_json, say_wrapped


def show_estimate(estimate: Estimate, *, as_json: bool = False) -> None:
    calls, prompt_tokens, output_tokens, usd, notes = astuple(estimate)
    if as_json:
        amounts = {"calls": calls, "prompt_tokens": prompt_tokens, "output_tokens": output_tokens, "usd": usd}
        say_json({"estimate": amounts, "calls": {"sent": 0, "cached": 0}, "notes": list(notes)})
        return
    say(f"Estimate: up to about {count(calls, 'call')}. Nothing was sent.")
    say(f"Tokens: {figures.tokens(prompt_tokens)} in, {figures.tokens(output_tokens)} out.")
    say(f"Price: {figures.dollars(usd)}.")
    if prompt_tokens is None:
        say("This agent's prompts are known only by running it.")
    elif usd is None:
        say("Give the model's price under `prices:` in ctxopt.yaml.")
    for note in notes:
        say_wrapped(note)
