"""The measurements of an audit's small strata. They are tested together, and neither excuse nor accuse anyone."""

import numpy as np

from fairpsl_cli.core import tolerances
from fairpsl_cli.core.arrays import Floats, Mask
from fairpsl_cli.fairness.census import Census
from fairpsl_cli.fairness.factors import JOINER
from fairpsl_cli.fairness.measures import MEASURES, Affine, Window
from fairpsl_cli.fairness.pairing import POOLED, pooled_rates, pooling_weights
from fairpsl_cli.results import schema
from fairpsl_cli.results.table import Table, objects


def at(form: Affine, own: Floats, other: Floats) -> Floats:
    return float(form.group) * own + float(form.reference) * other + float(form.constant)


def allowance(window: Window, own: Floats, other: Floats, exact: bool) -> Floats:
    """How far a window's linear form may be above 0. Rates of `exact` outcomes get no more than rounding takes."""
    if exact:
        return np.full(np.shape(own), tolerances.ROW_ROUNDING)
    return np.minimum(tolerances.WINDOW, tolerances.INVISIBLE * at(window.measure.denominator, own, other))


def outside(window: Window, own: Floats, other: Floats, exact: bool) -> Mask:
    """Where two rates break a window's linear form. A rate of NaN breaks nothing."""
    allowed = allowance(window, own, other, exact)
    return np.logical_or.reduce([at(form, own, other) > allowed for form in window.forms])


def pooled_stratum(label: str) -> str:
    return JOINER.join(filter(None, (POOLED, label)))


def measure_small_strata(census: Census, values: Floats, basis: str, enforcing: bool) -> Table:
    """A row for each measure and each pair of groups that has small strata."""
    pairs = census.pooled_pairs
    weight = census.column("weight")
    weights = pooling_weights(weight[pairs.group], weight[pairs.reference])
    rates = census.rates(values)
    own = pooled_rates(pairs, weights, rates[pairs.group])
    other = pooled_rates(pairs, weights, rates[pairs.reference])

    first = pairs.pool_starts
    labels = census.layout.label_names
    strata = objects([pooled_stratum(label) for label in labels])
    common = {
        "pattern": census.pattern.name,
        "stratum": strata[pairs.group[first] // census.side_count % len(labels)],
        "group": census.column("name")[pairs.group[first]],
        "reference": census.column("name")[pairs.reference[first]],
        "basis": basis,
        "n_group": pairs.by_pool(census.column("size")[pairs.group]),
        "n_reference": pairs.by_pool(census.column("size")[pairs.reference]),
        "rate_group": own,
        "rate_reference": other,
    }
    windows = {window.measure: window for window in census.pattern.windows}
    parts = []
    for measure in MEASURES.values():
        below = at(measure.denominator, own, other)
        defined = measure.is_defined(below)
        value = np.where(defined, at(measure.numerator, own, other) / np.where(defined, below, 1), np.nan)
        part = Table.of(schema.FAIRNESS, len(first), measure=measure.name, value=value, enforced=False, **common)
        if window := windows.get(measure):
            # Small strata often select nobody at all. The groups then fare alike, though their ratio is 0/0.
            is_met = ~outside(window, own, other, basis in schema.YES_OR_NO)
            # A miss on fewer people than the user allows a group is no failure, and no pass.
            is_thin = np.minimum(part["n_group"], part["n_reference"]) < census.pattern.min_group_size
            satisfied = np.where(is_thin & ~is_met, np.nan, is_met)
            part = part.replaced(lower=window.lower, upper=window.upper, enforced=enforcing, satisfied=satisfied)
        parts.append(part)
    return Table.joined(schema.FAIRNESS, parts)


def with_even_strata(found: Table, census: Census) -> Table:
    """A stratum that selects nobody treats its groups alike, though their ratio is 0/0. Others must show a ratio."""
    is_undefined = np.isnan(found["value"])
    is_enforced = found["enforced"] == 1
    if not census.pattern.strata or is_undefined[is_enforced].all():
        return found
    is_even = is_enforced & is_undefined & (found["rate_group"] == found["rate_reference"])
    return found.replaced(satisfied=np.where(is_even, 1.0, found["satisfied"]))
