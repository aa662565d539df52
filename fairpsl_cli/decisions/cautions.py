"""What a user should hear about decisions that meet their contract, whether `--decide` or a policy made them."""

from fairpsl_cli.core.journal import Journal

UNLAWFUL_IN_PLACES = (
    "The cut-offs differ by group, which is unlawful in some settings, such as employment tests in the United States."
)


def warn_if_all_fare_alike(
    selector: str, selected: float, count: int, people: str, remedy: str, journal: Journal
) -> None:
    """Warns if nobody or everybody is selected. Lotteries that add up to under half a person count for nothing.

    `people` names the `count` who were decided, as in "4 past people".
    """
    if selected < 0.5:
        who = "nobody" if selected == 0 else "almost nobody"
    elif selected > count - 0.5:
        who = "everybody" if selected == count else "almost everybody"
    else:
        return
    journal.warn(f"{selector} selects {who} among the {people}", remedy=remedy)
