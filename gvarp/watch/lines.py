"""An event as one line of a job's log."""

from datetime import datetime

from ..analysis.base.words import rank_list
from ..report.terminal import printable
from .look import Event


def clock_time(unix_s: float) -> str:
    return f"{datetime.fromtimestamp(unix_s):%Y-%m-%d %H:%M:%S}"


def in_words(event: Event) -> str:
    details = event.details
    if event.name == "slowdown":
        text = f"{details['finding']['sentence']} Next: {details['finding']['advice']}"
    elif event.name == "recovered":
        finding = details["finding"]
        text = f"The slowdown of {rank_list(finding['ranks'])} ({finding['cause']}) is over. {finding['sentence']}"
    elif event.name in ("stalled", "hang"):
        text = f"{details['ending']['headline']} Next: {details['ending']['advice']}"
    elif event.name == "failed":
        text = f"{details['first_failure']['sentence']} Next: {details['first_failure']['advice']}"
    elif event.name == "restarted":
        text = f"The job has started again, as run {details['run']}."
    elif event.name == "blind":
        text = details["reason"]
    elif event.name == "resumed":
        text = f"The job goes on, after standing still for {details['still_s']:,.0f} s."
    else:
        text = details["verdict"]
    return printable(text)


def log_line(event: Event) -> str:
    return f"{clock_time(event.unix_s)} {event.name}: {in_words(event)}"
