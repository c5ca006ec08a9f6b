"""What each side is told: what the other will learn, how long it takes, and what it brought."""

from hushrec.partner.records import HostPolicy
from hushrec.partner.schemes import SCHEMES, TASTES, Scheme
from hushrec.partner.tastes.worth import Worth

# Rough, for one core of a server. They set an order of magnitude, no more.
_SECONDS_PER_ID = 1.2e-4
_SECONDS_PER_RATING = 3e-5
_SECONDS_PER_CIPHERTEXT = 9e-4


def about(seconds: float) -> str:
    for unit, size in (("hours", 3600), ("minutes", 60), ("seconds", 1)):
        if seconds >= 2 * size:
            return f"about {seconds / size:,.0f} {unit}"
    return "a second or two"


def to_serve(policy: HostPolicy, own: str, partner: str, customers: int) -> str:
    names = (
        f"who they are, if at least {policy.min_shared:,} are shared. You learn the same. "
        "To see the count before you decide, serve with --no-names"
        if policy.names
        else "not who they are, beyond earlier matches, until you serve with --names. "
        "`partner log` shows you the count"
    )
    lines = [
        f"{partner} will learn:",
        "- how many customers and items you have, and these limits;",
        f"- how many customers you share, in at most {policy.max_runs} runs of matching. "
        f"Ids are taken on trust, so {partner} can test any id that it can guess;",
        f"- {names};",
    ]
    if policy.tastes:
        lines.append(
            f"- under tastes: {SCHEMES[TASTES].b_learns.format(a=own)}. The noise blurs whether "
            f"any one value exists and what it is (ε = {policy.epsilon:g} a summary, "
            f"{policy.lifetime_epsilon:g} in all), and does not hide a customer's overall taste. "
            "It takes your catalogue, the list of items in your file, as public;"
        )
    lines += [
        f"- under {name}: up to {limit:,} {SCHEMES[name].b_learns.format(a=own)};"
        for name, limit in policy.predictions.items()
    ]
    time = about(2 * customers * _SECONDS_PER_ID)
    return "\n".join(lines)[:-1] + f".\nMatching with a list as long as yours takes {time}."


def to_count(partner: str, own: int, theirs: int) -> str:
    return (
        f"{partner} will learn that you have {own:,} customers, and how many of them are among "
        f"its {theirs:,}; not yet who they are. It takes {about((own + theirs) * _SECONDS_PER_ID)}."
        "\nA second step tells both of you who they are. --yes agrees to both steps, unless "
        "--no-names stops at the count."
    )


def to_name(partner: str, shared: int) -> str:
    return (
        f"If you go on, you and {partner} both learn who these {shared:,} customers are, and no "
        f"other id. It takes {about(shared * _SECONDS_PER_ID / 20)}."
    )


def to_ask(scheme: Scheme, own: str, partner: str, ratings: int, ciphertexts: int) -> str:
    """`ciphertexts` is the number in one question."""
    if scheme.name == TASTES:
        time = f"It takes {about(ratings * _SECONDS_PER_RATING)}."
    else:
        time = (
            f"{partner} also learns the size of your catalogue and the step of your scale. Each "
            f"customer takes up to {about(ciphertexts * _SECONDS_PER_CIPHERTEXT)}."
        )
    return (
        f"Under {scheme.name}, {partner} will learn {scheme.a_learns.format(b=own)}.\n"
        f"You will learn {scheme.b_learns.format(a=partner)}.\n{time}"
    )


def worth_lines(worth: Worth, partner: str) -> list[str]:
    if not worth.findings:
        return [
            f"Verdict: no gain. Too few of the customers shared with {partner} have values here to "
            "measure one, so your data alone is used."
        ]
    used = "where the gain is clear" if worth.verdict == "gain" else "nowhere"
    lines = [f"Verdict: {worth.verdict}. {partner}'s summaries are used {used}. On held-out rows:"]
    for each in worth.findings:
        what = "lists (nDCG@10)" if each.measure == "ndcg10" else "ratings (RMSE)"
        lines.append(
            f"- {what}, {each.customers} shared customers: {each.alone:.4f} alone, a gain of "
            f"{each.gain} on {each.tested:,}; {'used' if each.weight else 'not used'}."
        )
    return lines
