"""Rows as a Markdown table."""


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def figure(series):
    spread = f" ({number(min(series.samples))}–{number(max(series.samples))})" if len(series.samples) > 1 else ""
    return f"{number(series.median)} {series.unit}{spread}"


def target(row):
    if not row.at_most and not row.at_least:
        return ""
    bound = f"≤ {row.at_most:g}" if row.at_most else f"≥ {row.at_least:g}"
    return f"{bound}: {'**missed**' if row.is_missed else 'met'}"


def line(row):
    cells = (row.ours.name, figure(row.ours), row.theirs.name, figure(row.theirs), str(len(row.ours.samples)),
             f"{row.ratio:.2f}", target(row))
    return f"| {' | '.join(cells)} |"


def markdown(rows):
    return "\n".join(["| cordon | Median (range) | Against | Median (range) | Rounds | Ratio | Target |",
                      "|---|--:|---|--:|--:|--:|---|", *map(line, rows)])
