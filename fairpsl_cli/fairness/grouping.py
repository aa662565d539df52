"""Taking a census: evaluating a pattern's formulas on the decision atoms (the paper's Definitions 2 to 7)."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from fairpsl_cli.core import limits
from fairpsl_cli.core.arrays import Floats, Ints, Mask, totals
from fairpsl_cli.core.counts import ONE_EACH, Counts
from fairpsl_cli.core.errors import InputError, LimitError, counted, did_you_mean
from fairpsl_cli.core.journal import Journal
from fairpsl_cli.evidence.formulas import Evaluator
from fairpsl_cli.evidence.joins import Bindings, lookup
from fairpsl_cli.evidence.kinds import Role
from fairpsl_cli.evidence.ledger import About, Cause, Entry, Reason, unread_entries
from fairpsl_cli.evidence.lookalikes import lookalike
from fairpsl_cli.evidence.store import OBSERVED, Evidence
from fairpsl_cli.fairness.census import (
    BESIDE_THE_QUESTION,
    NEGATIVE,
    OUTSIDE,
    POSITIVE,
    PROTECTED,
    UNKNOWN,
    UNPREDICTED,
    UNPROTECTED,
    WEIGHT_UNITS,
    Census,
    Contrast,
    Group,
    Layout,
)
from fairpsl_cli.fairness.counting import Counter
from fairpsl_cli.fairness.factors import JOINER, Factor, require_observed, two_valued
from fairpsl_cli.fairness.patterns import EQUAL_OPPORTUNITY, EXPECTED, Pattern
from fairpsl_cli.fairness.sorting import Sorter
from fairpsl_cli.fairness.tracing import Tracer, over_nobody, rows_about
from fairpsl_cli.language.syntax import Atom, Formula, atoms_of

# The place of everyone who has not been left out, until the members get their groups.
_STILL_IN = 0
# The most groups that a remedy and a warning list by name.
_GROUPS_IN_REMEDY = 20
_GROUPS_IN_WARNING = 5


def _combination_count(factors: Sequence[Factor]) -> int:
    return math.prod(len(factor.names) for factor in factors)


def _combination_index(factors: Sequence[Factor], people: int) -> Ints:
    """Each person's index among all combinations of the factors' names, or -1 if a factor has no value for them."""
    index = np.zeros(people, dtype=np.int64)
    for factor in factors:
        index = np.where((index < 0) | (factor.codes < 0), -1, index * len(factor.names) + factor.codes)
    return index


def _combination_names(factors: Sequence[Factor]) -> list[str]:
    """The name of each combination, in the order of `_combination_index`."""
    return [JOINER.join(names) for names in product(*(factor.names for factor in factors))]


def _peopled_groups(strata: list[Factor], labels: list[Factor], sides: list[Factor], predicted: Mask) -> Mask:
    """For each group, whether its stratum and its side each have people with a prediction, and so it ought to too."""
    side = _combination_index(sides, len(predicted))
    who = predicted & (side >= 0)
    stratum = _combination_index(strata, len(predicted))
    stratum_has_people = np.isin(np.arange(_combination_count(strata)), stratum[who])
    side_has_people = np.isin(np.arange(_combination_count(sides)), side[who])
    return np.outer(np.repeat(stratum_has_people, _combination_count(labels)), side_has_people).ravel()


def _layout(
    strata: list[Factor], labels: list[Factor], sides: list[Factor], reference: str | None, weight: Floats
) -> Layout:
    if not labels:
        labels = [Factor(np.zeros(len(weight), dtype=np.int64), [""])]
    axes = [*strata, *labels, *sides]
    side_names = _combination_names(sides)
    return Layout(
        codes=np.array([axis.codes for axis in axes], dtype=np.int16),
        names=[axis.names for axis in axes],
        label_axis=len(strata),
        reference=side_names.index(reference) if reference in side_names else -1,
        weight=weight,
    )


def contrasts_of(groups: Sequence[Group], sides: int, reference: str | None) -> tuple[Contrast, ...]:
    """A contrast for each stratum of `sides` groups. With no `reference`, every group with weight is one."""
    contrasts = []
    for start in range(0, len(groups), sides):
        filled = tuple(index for index in range(start, start + sides) if groups[index].weight > 0)
        others = tuple(index for index in filled if groups[index].name != reference)
        references = filled if reference is None else tuple(index for index in filled if index not in others)
        contrasts.append(Contrast(others, references))
    return tuple(contrasts)


def missing_pairs(groups: Sequence[Group], sides: int, reference: str | None) -> Iterator[tuple[int, int]]:
    """The pairs that ought to be compared, but cannot be because a group `lacks` something.

    With a named reference these are all such pairs. With none, each lacking group is paired with the largest other.
    """
    for start in range(0, len(groups), sides):
        due = [index for index in range(start, start + sides) if groups[index].counts or groups[index].lacks]
        references = [index for index in due if reference in (None, groups[index].name)]
        references.sort(key=lambda index: -groups[index].size)
        for index in due:
            other = next((candidate for candidate in references if candidate != index), None)
            if other is not None and (groups[index].lacks or (reference and groups[other].lacks)):
                yield index, other


def census_of_listed(pattern: Pattern, evidence: Evidence, limit: int, journal: Journal, strict: bool = True) -> Census:
    """The census of the decision's observations and targets. Unless `strict`, there need be nobody to compare."""
    people, rows = evidence.select(pattern.decision)
    observed = evidence.relations[pattern.decision.predicate].column[rows] == OBSERVED
    taker = _CensusTaker(pattern, evidence, people, limit, journal, strict)
    return taker.take(observed, predicted=np.ones(len(people), dtype=bool))


def take_census(
    pattern: Pattern,
    evidence: Evidence,
    people: Bindings,
    observed: Mask,
    predicted: Mask,
    limit: int,
    journal: Journal,
    is_audit: bool,
    counts: Counts = ONE_EACH,
) -> Census:
    """The census of these people. `observed` marks whose value is an observed decision, and `predicted` who has one."""
    taker = _CensusTaker(pattern, evidence, people, limit, journal, is_audit=is_audit, counts=counts)
    return taker.take(observed, predicted)


class _CensusTaker:
    """Takes one census. Nobody leaves it but through `_leave_out`, which takes their entries in the ledger."""

    def __init__(
        self,
        pattern: Pattern,
        evidence: Evidence,
        people: Bindings,
        limit: int,
        journal: Journal,
        strict: bool = True,
        is_audit: bool = False,
        counts: Counts = ONE_EACH,
    ) -> None:
        self._strict = strict
        self._is_audit = is_audit
        self._pattern = pattern
        self._evidence = evidence
        self._people = people
        self._counts = counts
        self._journal = journal
        kinds = evidence.kinds_of_variables([pattern.decision])
        self._evaluator = Evaluator(evidence, two_valued(evidence, pattern.true_from), limit, kinds=kinds)
        self._place = np.full(len(people), _STILL_IN, dtype=np.int64)
        self._mismatch = lookalike(evidence, pattern.leaves)
        references = [constant.text for constant in pattern.reference]
        counter = Counter(pattern, evidence, limit) if pattern.count else None
        self._tracer = Tracer(evidence, people, {*pattern.keep, *references}, counts, counter)
        self._entries: list[Entry] = []

    @property
    def _is_in(self) -> Mask:
        """Who has not been left out so far."""
        return self._place == _STILL_IN

    @property
    def _remaining(self) -> Ints:
        return np.flatnonzero(self._is_in)

    def _leave_out(self, entries: Iterable[Entry], place: int) -> None:
        """Enters people in the ledger, and gives them a place in `LEFT_OUT` unless they have one already."""
        for entry in entries:
            if len(entry.who) or entry.unseen:
                self._entries.append(entry)
                still_in = entry.who[self._place[entry.who] == _STILL_IN]
                self._place[still_in] = place

    def _set_aside(self, who: Mask, reason: Reason) -> None:
        self._leave_out([Entry(Cause(reason), About.PRESENCE, np.flatnonzero(who & self._is_in))], OUTSIDE)

    def _doubt(self, entries: Iterable[Entry]) -> None:
        """Enters people who stay where a formula puts them, though it rests on an unclear cell of theirs."""
        self._entries += [replace(entry, counted=True) for entry in entries if len(entry.who)]

    def _keep_only(self, true: Mask, unsure: list[Entry], reason: Reason) -> None:
        """Leaves outside the people for whom a formula is false.

        Those in the `unsure` entries are entered as doubtful, in or out, and the rest as set aside for `reason`.
        """
        self._doubt(replace(entry, who=entry.who[true[entry.who]]) for entry in unsure)
        self._leave_out((replace(entry, who=entry.who[~true[entry.who]]) for entry in unsure), OUTSIDE)
        self._set_aside(~true, reason)

    def _holds(self, formula: Formula, about: About, axis: int = -1) -> Mask:
        """For whom a formula is true, among those who are still in. Those for whom it is unknown are left out."""
        truth = self._evaluator.truth(formula, self._people.take(self._remaining))
        true = np.zeros(len(self._people), dtype=bool)
        true[self._remaining] = truth.true
        unknown = np.zeros(len(self._people), dtype=bool)
        unknown[self._remaining] = truth.unknown
        self._leave_out(over_nobody(formula, unknown, about, axis), UNKNOWN)
        return true

    def take(self, observed: Mask, predicted: Mask) -> Census:
        """Narrows the people down step by step, and puts those who remain in their groups."""
        if not self._is_audit and (term := self._pattern.amount or self._pattern.count):
            raise InputError("only `audit` takes a pattern with an `amount` or a `count`", term.location)
        self._find_population(observed)
        population = self._is_in
        if self._pattern.min_group_share:
            least = math.ceil(self._pattern.min_group_share * self._counts.of(population & predicted))
            self._pattern = replace(self._pattern, min_group_size=least)
        pattern = self._pattern

        # Groups are found before anyone is set aside for their label or weight, so that none can vanish.
        known = self._holds(pattern.known, About.GROUP) if pattern.known else population
        fails_known = self._is_in & ~known
        sorter = Sorter(pattern, self._evaluator, self._tracer, self._is_audit, self._journal)
        strata = sorter.strata(known)
        sides = sorter.sides(known, first_axis=len(strata) + 1)
        self._check_predicted(sides, predicted)

        labels = self._labels(axis=len(strata))
        self._leave_out([Entry(Cause(Reason.KNOWN), About.GROUP, np.flatnonzero(fails_known))], UNKNOWN)
        weight = self._weights(population)
        self._leave_out(sorter.unplaced, UNKNOWN)
        self._doubt(sorter.unsure)
        self._check_predicted(sides, predicted)
        self._leave_out_unpredicted(population & ~predicted)
        self._doubt(self._tracer.repeated(pattern.decision, population & predicted))
        remarks = self._tracer.remarks(leaf.predicate for leaf in pattern.leaves if isinstance(leaf, Atom))
        self._leave_out([*self._tracer.unseen(pattern.decision), *self._unread()], UNKNOWN)

        self._check_group_count(strata + labels + sides)
        side_names = _combination_names(sides)
        side_count = len(side_names)
        side = _combination_index(sides, len(known))
        stratum = _combination_index(strata + labels, len(known))
        members = self._remaining
        self._place[members] = stratum[members] * side_count + side[members]
        peopled = _peopled_groups(strata, labels, sides, predicted)
        groups = self._groups(_combination_names(strata + labels), side_names, weight, peopled)
        if self._strict and not len(members) and not (pattern.windows and peopled.any()):
            raise self._empty("no decision atom is in any of its groups")

        reference = self._reference(side_names)
        layout = _layout(strata, labels, sides, reference, weight)
        if self._is_audit and pattern.windows:
            sorter.look_up(layout, self._not_looked_up())
        relation = self._evidence.relations[pattern.decision.predicate]
        census = Census(
            pattern=pattern,
            people=self._people,
            row=lookup(self._evidence.instantiate(pattern.decision, self._people), relation.ids),
            place=self._place,
            weight=weight,
            groups=groups,
            contrasts=self._contrasts(groups, side_count, reference),
            unmentioned=self._unmentioned(members),
            population=population,
            side=side,
            stratum=stratum,
            side_count=side_count,
            missing_pairs=tuple(missing_pairs(groups, side_count, reference)) if self._strict else (),
            layout=layout,
            entries=tuple(self._entries),
            remarks=(*remarks, *sorter.remarks),
            is_audit=self._is_audit,
            counts=self._counts,
        )
        if self._strict:
            self._check(census)
        elif self._mismatch:
            self._journal.warn(self._mismatch, pattern.location)
        return census

    def _leave_out_unpredicted(self, who: Mask) -> None:
        pattern = self._pattern
        if pattern.amount:
            entries = self._tracer.lacking(atoms_of(pattern.amount), who, About.OUTCOME)
        else:
            entries = self._tracer.lacking([pattern.decision], who, About.OUTCOME, roles=(Role.PREDICTION, Role.TARGET))
        self._leave_out(entries, UNPREDICTED)

    def _unread(self) -> list[Entry]:
        """Entries for the people on those rows of the decision's own tables that could not be read."""
        return unread_entries(self._tracer.remarks([self._pattern.decision.predicate]))

    def _not_looked_up(self) -> Mask:
        """The people whom `population` or `known` left out before their strata and groups were found."""
        who = np.zeros(len(self._people), dtype=bool)
        for entry in self._entries:
            if entry.axis < 0 and entry.about in (About.PRESENCE, About.GROUP) and not entry.counted:
                who[entry.who] = entry.cause.reason not in BESIDE_THE_QUESTION
        return who

    def _check_group_count(self, factors: list[Factor]) -> None:
        count = _combination_count(factors)
        if count > limits.GROUPS:
            message = f"this pattern has {count:,} groups, and the limit is {limits.GROUPS:,}"
            raise LimitError(message, self._pattern.location, "use fewer or coarser groups and strata")

    def _groups(self, strata: list[str], sides: list[str], weight: Floats, peopled: Mask) -> tuple[Group, ...]:
        """A group for each side in each stratum. `peopled` marks those whose stratum and side each have people."""
        members = np.flatnonzero(self._place >= 0)
        sizes = self._counts.sizes(self._place, len(peopled), members)
        weights = totals(self._place[members], self._counts.times(weight)[members], len(peopled))
        groups = []
        for index, (stratum, name) in enumerate(product(strata, sides)):
            size = int(sizes[index])
            total = float(weights[index])
            is_large_enough = size >= self._pattern.min_group_size
            is_missing = peopled[index] and is_large_enough and not total
            lacks = self._what_is_lacking(stratum, size) if is_missing else ""
            groups.append(Group(stratum, name, size, total, bool(total and is_large_enough), lacks))
        return tuple(groups)

    def _what_is_lacking(self, stratum: str, size: int) -> str:
        """The word for what a group of this size lacks, given that it has no weight."""
        if size:
            return "weight"
        if self._pattern.parity and stratum.endswith(POSITIVE):
            return "positives"
        if self._pattern.parity and stratum.endswith(NEGATIVE):
            return "negatives"
        return "members"

    def _check_predicted(self, sides: list[Factor], predicted: Mask) -> None:
        """Refuses a group in which nobody has a prediction, or warns of it if the pattern has no window.

        A system that leaves out a whole group must not pass for fair to it.
        """
        pattern = self._pattern
        if not pattern.groups:
            return
        for factor in sides:
            known = self._remaining[factor.codes[self._remaining] >= 0]
            sizes = self._counts.sizes(factor.codes, len(factor.names), known)
            covered = self._counts.sizes(factor.codes, len(factor.names), known[predicted[known]])
            for index in np.flatnonzero((covered == 0) & (sizes >= max(pattern.min_group_size, 1))):
                message = f"none of the {sizes[index]:,} in {factor.names[index]!r} has a prediction"
                if pattern.windows:
                    remedy = "add them, leave them out of the `population`, or excuse a small group with its least size"
                    raise InputError(message, pattern.location, remedy)
                self._journal.warn(message, pattern.location)

    def _find_population(self, observed: Mask) -> None:
        """Leaves outside the observed decisions, if the pattern excludes them, and whoever fails its `population`."""
        pattern = self._pattern
        if pattern.observed == "exclude":
            self._set_aside(observed, Reason.OBSERVED)
        if pattern.population:
            inside = self._holds(pattern.population, About.PRESENCE)
            unsure = self._tracer.unsure(pattern.population, self._is_in, inside, About.PRESENCE)
            self._keep_only(inside, unsure, Reason.POPULATION)
        is_observed = observed[self._remaining]
        if pattern.observed is None and is_observed.any() and not is_observed.all():
            counts = self._counts.take(self._remaining)
            raise InputError(
                f"the population of {pattern.name} has {counted(counts.of(is_observed), 'observed decision')} beside "
                f"{counts.of(~is_observed):,} to be made, and observed ones can swamp the rates",
                pattern.decision.location,
                "add `observed: exclude` to leave them out, or `observed: include` to count them as constants",
            )

    def _labels(self, axis: int) -> list[Factor]:
        """The factor of people's labels, if the pattern has labels that are known.

        Equal opportunity keeps the people of one label, and sets the others aside.
        """
        pattern = self._pattern
        if pattern.parity is None or pattern.unseen_label == EXPECTED:
            return []
        if pattern.label:
            positive = self._holds(pattern.label, About.LABEL, axis)
            unsure = self._tracer.unsure(pattern.label, self._is_in, positive, About.LABEL, axis)
        else:
            positive = self._truth(axis)
            unsure = []
        if pattern.parity != EQUAL_OPPORTUNITY and len(np.unique(positive[self._remaining])) == 1:
            self._journal.warn("everyone has the same label, so only half of equalised odds applies", pattern.location)
        labelled = self._is_in
        if pattern.parity == EQUAL_OPPORTUNITY:
            deserving = positive == pattern.merits_favour
            self._keep_only(deserving, unsure, Reason.PARITY)
            label = POSITIVE if pattern.merits_favour else NEGATIVE
            return [Factor(np.where(labelled & deserving, 0, -1), [label])]
        self._doubt(unsure)
        return [Factor(np.where(labelled, 1 - positive, -1), [POSITIVE, NEGATIVE])]

    def _truth(self, axis: int) -> Mask:
        """Whose truth is a yes. People with no truth are left out."""
        decision = self._pattern.decision
        evidence = self._evidence
        truth = evidence.others.get((decision.predicate, Role.TRUTH))
        if truth is None:
            raise InputError(f"the label is the truth, but {decision.name} has no truth file", decision.location)
        rows = lookup(evidence.instantiate(decision, self._people), truth.ids)
        lacking = self._tracer.lacking([decision], (rows < 0) & self._is_in, About.LABEL, axis, [Role.TRUTH])
        self._leave_out(lacking, UNKNOWN)
        positive = np.zeros(len(rows), dtype=bool)
        read = two_valued(evidence, self._pattern.true_from)
        positive[self._remaining] = read(decision, truth, rows[self._remaining])
        return positive

    def _weights(self, population: Mask) -> Floats:
        """Each person's weight, rounded to whole `WEIGHT_UNITS`. People with none get 0, and are left out."""
        atom = self._pattern.weight
        if atom is None:
            return np.ones(len(self._people))
        relation = self._evidence.relations[atom.predicate]
        rows = lookup(self._evidence.instantiate(atom, self._people), relation.ids)
        if unweighted := self._counts.of(self._is_in & (rows < 0)):
            self._journal.warn(f"no weight is listed for {unweighted:,}, who are counted as unknown", atom.location)
        self._leave_out(self._tracer.lacking([atom], population & (rows < 0), About.WEIGHT), UNKNOWN)
        require_observed(self._evidence, atom, relation, rows[self._remaining])
        if weightless := self._counts.take(self._remaining).of(relation.value[rows[self._remaining]] == 0):
            remedy = "to keep weights in proportion, a manifest's `range` must start at 0"
            self._journal.warn(f"{weightless:,} have the weight 0, and count for nothing", atom.location, remedy)
        return np.rint(np.append(relation.value, 0.0)[rows] * WEIGHT_UNITS) / WEIGHT_UNITS

    def _reference(self, names: list[str]) -> str | None:
        """The name of the side that the others are compared with, or None if every pair is compared."""
        pattern = self._pattern
        if not pattern.reference:
            return UNPROTECTED if pattern.protected else None
        reference = JOINER.join(item.text for item in pattern.reference)
        if self._strict and reference not in names:
            remedy = did_you_mean(reference, names, f"the groups are: {', '.join(names[:_GROUPS_IN_REMEDY])}")
            raise InputError(f"there is no group {reference!r}", pattern.reference[0].location, remedy)
        return reference

    def _contrasts(self, groups: Sequence[Group], sides: int, reference: str | None) -> tuple[Contrast, ...]:
        contrasts = contrasts_of(groups, sides, reference)
        pairs = sum(len(contrast.groups) * len(contrast.references) for contrast in contrasts)
        if pairs > limits.COMPARISONS:
            message = f"this pattern compares {pairs:,} pairs of groups, and the limit is {limits.COMPARISONS:,}"
            raise LimitError(message, self._pattern.location, "name a `reference` group")
        return contrasts

    def _unmentioned(self, members: Ints) -> int:
        """The number of members who have no row under any atom of `protected`. With `known`, it is 0."""
        pattern = self._pattern
        if pattern.protected is None or pattern.known:
            return 0
        mentioned = np.zeros(len(members), dtype=bool)
        for atom in atoms_of(pattern.protected):
            mentioned |= rows_about(atom, self._people.take(members), self._evidence)
        return self._counts.of(members[~mentioned])

    def _empty(self, what: str) -> InputError:
        """The error for a pattern with nobody to compare, with the likeliest remedy."""
        pattern = self._pattern
        location = (pattern.protected or pattern.groups[0]).location
        remedy = self._mismatch or "check the formulas against the data; a quoted constant must match exactly"
        if pattern.strata or pattern.population:
            remedy += "; two groups must meet in one stratum (--within), among the rows that count (--where)"
        texts = [entry.cause.text for entry in self._entries if entry.about is About.GROUP and entry.cause.text]
        if any(entry.cause.reason is Reason.OVER_NOBODY for entry in self._entries):
            remedy += "; anyone whose share or mean is over nobody is in no group"
        elif texts:
            remedy = f"{texts[0]!r} is not taken for a group; if it is one, give it to --keep, or list it under `keep`"
        return InputError(f"pattern {pattern.name}: {what}", location, remedy)

    def _check(self, census: Census) -> None:
        """Refuses a census with nothing to compare, and warns of the groups that its windows spare."""
        pattern = self._pattern
        # With a window, a group that has people but cannot be compared is a matter for the verdict.
        missing = census.missing_pairs if pattern.windows else ()
        if pattern.protected:
            for name in (PROTECTED, UNPROTECTED):
                groups = [group for group in census.groups if group.name == name]
                if not any(group.weight > 0 or (missing and group.lacks) for group in groups):
                    raise self._empty(f"the {name} group is empty")
        if not missing and not any(contrast.pairs.size for contrast in census.contrasts):
            raise self._empty("it has no two groups to compare")
        if pattern.windows and not missing and not census.tested:
            message = f"pattern {pattern.name} has no two groups of at least {pattern.min_group_size:,} to compare"
            raise InputError(message, pattern.location, "lower --min-group-size, or `min_group_size` in the spec")
        if self._mismatch:
            self._journal.warn(self._mismatch, pattern.location)
        compared = set(census.tested).union(*missing)
        spared = [group for index, group in enumerate(census.groups) if group.size and index not in compared]
        if pattern.windows and spared:
            titles = ", ".join(group.title for group in spared[:_GROUPS_IN_WARNING])
            if len(spared) > _GROUPS_IN_WARNING:
                titles += ", ..."
            self._journal.warn(
                f"pattern {pattern.name} is not enforced for {counted(len(spared), 'group')} too small or with no "
                f"group to compare with: {titles}",
                pattern.location,
            )
