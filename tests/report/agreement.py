"""One figure for one thing: holds what a page shows against its summary, and the summary against itself."""

import math
import re
from collections import defaultdict
from html.parser import HTMLParser

from gvarp.analysis.base.words import duration
from gvarp.report.budget import TERMS
from gvarp.report.html import MAX_FINDINGS
from gvarp.report.look import numbered_findings

QUANTITY = re.compile(r"(?<![\w.<])(\d[\d,]*(?:\.(\d+))?)( [mµn]?s\b|%)")
UNITS = {" s": 1, " ms": 1e-3, " µs": 1e-6, " ns": 1e-9, "%": 0.01}
# Their figures are from budget.csv and astg.graphml, or label an axis.
NOT_FROM_THE_SUMMARY = {"budget-bars", "devices", "maps", "axis"}
SLACK = 0.011  # of the whole, for sums of rounded parts


class Sections(HTMLParser):
    """The text of the header, and of each section and finding."""

    def __init__(self, page):
        super().__init__()
        self.texts, self.open = defaultdict(str), [("", None)]
        self.feed(page[page.index("<header") : page.index("</main>")])

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        name = attributes.get("id", tag) if tag in ("header", "section", "details") else self.open[-1][1]
        name = {"bars": "budget-bars", "axis": "axis"}.get(attributes.get("class"), name)
        self.texts[name] += " " * (tag in ("td", "br", "p", "dd", "b", "li"))
        if tag not in ("br", "wbr", "input"):
            self.open.append((tag, name))

    def handle_endtag(self, tag):
        if tag == self.open[-1][0]:
            name = self.open.pop()[1]
            self.texts[name] += " " * (tag in ("td", "b", "th"))

    def handle_data(self, data):
        self.texts[self.open[-1][1]] += data


def plain(text):
    return " ".join(text.replace("`", "").split())


def texts_in(value):
    if isinstance(value, (dict, list)):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in texts_in(item)]
    sentences = re.split(r"(?<=\.) ", plain(value)) if isinstance(value, str) else []
    return [sentence for sentence in sentences if QUANTITY.search(sentence)]


def figures_of(summary):
    """By section, the times and shares that it may show. It must show the first of each."""

    def shares(times_s, whole_s=summary["duration_s"]):
        return sorted((time_s / whole_s for time_s in times_s), reverse=True)

    steps, path, attempts = summary["steps"] or {}, summary.get("path") or {}, summary.get("attempts", [])
    phases = [phase[key] for phase in steps.get("phases", []) for key in ("start_s", "end_s", "median_s")]
    places = (summary["ending"] or {}).get("places", [])
    ran_s = [run["end_unix_s"] - run["start_unix_s"] for run in attempts[::-1]]
    unnumbered = summary["expected"] + summary.get("minor_findings", [])
    terms_s, sites_s = path.get("terms_s", {}).values(), [site["path_s"] for site in path.get("sites", [])]
    path_s = sum(terms_s) if len(attempts) > 1 else summary["duration_s"]
    sections = {
        "header": ([summary["duration_s"]], []),
        "steps": ([steps["usual_s"], *phases] if steps else [], []),
        "hotspots": ([], [spot["share"] for spot in summary.get("hotspots", [])]),
        "efficiency": ([], list((summary.get("efficiency") or {}).values())),
        "budget": ([], shares(summary["budget"][name] for name in TERMS)),
        "path": ([], shares(terms_s, path_s) + shares(sites_s, path_s)),
        "waited": ([], shares((rank["path_s"] for rank in path.get("ranks", [])), path_s)),
        "attempts": ([*ran_s, *(summary.get("job_time_s") or {}).values()], [summary.get("goodput")]),
        "others": ([*(loss["job_lost_s"] for loss in unnumbered), summary["unlisted"]["lost_s"]], []),
        "coverage": ([], [share for share in summary["coverage"].values() if share is not None]),
        "ending": ([None, *(place["last_seen_s"] - place["since_s"] for place in places)], []),
    }
    for number, finding in enumerate(numbered_findings(summary)[:MAX_FINDINGS], 1):
        usual, slow = ((finding.get("step_terms_s") or {}).get(step, {}) for step in ("usual", "slow"))
        times_s = [finding["job_lost_s"], sum(usual.values()), sum(slow.values()), *usual.values(), *slow.values(), 0]
        times_s += [abs(slow.get(term, 0) - usual.get(term, 0)) for term in usual | slow]
        times_s += [place["lost_s"] for place in finding.get("functions", []) + finding["sites"]]
        causes = [cause["share"] for cause in [finding, *finding["other_causes"]]]
        sections[f"finding-{number}"] = (times_s, [None, *causes])
    return sections


def rounds_to(value, quantity):
    unit = UNITS[quantity[3]]
    if not float(quantity[1].replace(",", "")) and quantity[3] != "%":
        return abs(value) < 1e-9
    return abs(float(quantity[1].replace(",", "")) - value / unit) <= 0.5001 * 10 ** -len(quantity[2] or "")


def page_against_summary(page, summary):
    figures, sentences = figures_of(summary), sorted(set(texts_in(summary)), key=len, reverse=True)
    for section, text in Sections(page).texts.items():
        if section in NOT_FROM_THE_SUMMARY:
            continue
        text = plain(text)
        for sentence in sentences:
            text = re.sub(re.escape(sentence), " ", text, flags=re.IGNORECASE)
        for values, of_shares in zip(figures.get(section, ([], [])), (False, True), strict=True):
            shown = [quantity for quantity in QUANTITY.finditer(text) if (quantity[3] == "%") == of_shares]
            for quantity in shown:
                if not any(value is not None and rounds_to(value, quantity) for value in values):
                    yield f"{section} shows {quantity[0]}, which the summary does not have"
            if values and (values[0] or 0) >= 0.005 and not any(rounds_to(values[0], quantity) for quantity in shown):
                yield f"{section} lacks {values[0]}"


def summary_against_itself(summary):
    duration_s, path, findings = summary["duration_s"], summary.get("path") or {}, summary["findings"]
    parts = {
        "the budget": [summary["budget"][name] / duration_s for name in TERMS],
        "the ranks' terms": [time_s / duration_s for time_s in summary["terms_s"].values()],
        "the path's terms": [time_s / duration_s for time_s in path.get("terms_s", {}).values()],
        "the path's ranks": [rank["path_s"] / duration_s for rank in path.get("ranks", [])],
        "the path's sites": [site["path_s"] / duration_s for site in path.get("sites", [])],
        "the hotspots": [spot["share"] for spot in summary.get("hotspots", [])],
    }
    for name, shares in parts.items():
        if sum(shares) > 1 + SLACK or min(shares, default=0) < 0:
            yield f"{name} add up to {sum(shares):.0%}, with a least part of {min(shares):.0%}"
    if efficiency := summary.get("efficiency"):
        product = math.prod(efficiency[name] for name in ("load_balance", "serialization", "transfer"))
        if abs(product - efficiency["parallel"]) > SLACK or max(efficiency.values()) > 1:
            yield f"the efficiencies {efficiency} do not multiply"
    # The verdict tells the restarts' cost apart from that of the slowdowns.
    restarts_s = sum(finding["job_lost_s"] for finding in findings if finding["cause"] == "restart")
    told_s = filter(None, (restarts_s, round(summary["job_lost_s"] - restarts_s, 6)))
    costs = [("the verdict", summary["verdict"], cost_s) for cost_s in told_s if summary["status"] == "slowed"]
    costs += [(finding["cause"], finding["sentence"], finding["job_lost_s"]) for finding in findings]
    costs += [(loss["label"], loss["sentence"], loss["job_lost_s"]) for loss in summary["expected"]]
    costs += [(fix["what"], fix["sentence"], fix["gain_s"]) for fix in summary.get("first_fixes", [])]
    for name, sentence, cost_s in costs:
        if re.search("cost|save|sooner", sentence) and duration(cost_s) not in sentence:
            yield f"{name} has the cost {duration(cost_s)}, and says: {sentence}"
    counted_s = sum(f["job_lost_s"] for f in findings if f["confidence"] != "low" and not f["own_work"])
    if abs(counted_s - summary["job_lost_s"]) > SLACK * duration_s:
        yield f"the findings cost {duration(counted_s)}, and the job lost {duration(summary['job_lost_s'])}"
    gains_s = [finding["job_lost_s"] for finding in findings if finding["cause"] == "imbalance"]
    if gains_s and duration(sum(gains_s)) != duration(summary["budget"]["balance_gain_s"]):
        yield f"balancing saves {gains_s} in a finding, and {summary['budget']['balance_gain_s']} in the budget"


def disagreements(page, summary):
    return [*page_against_summary(page, summary), *summary_against_itself(summary)]
