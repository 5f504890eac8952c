"""The official splits of nuScenes, by scene number."""

_VAL = (
    "3 12-18 35-36 38-39 92-110 221 268-278 329-332 344-346 519-524 552-565 625-627 629-630 "
    "632-638 770-771 775 777-778 780-784 794-800 802 904-917 919-931 962-963 966-969 971-972 "
    "1059-1073"
)
_TEST = (
    "77-91 111-119 140 142-148 265-266 279-282 307-314 333-343 481-498 547-551 601-604 606-624 "
    "827-831 833-842 844-846 932-933 935-943 1026-1043"
)
_NOT_RELEASED = (  # the 1,000 scenes have numbers up to 1110
    "37 40 136-137 141 153 156 169 186 189 197-198 201 205 215-217 223 267 319-320 322 325-327 "
    "387 404 409 460 466 470 473 503 516 540 567 569 579 581 605 628 631 680 682 690-694 699 702 "
    "720-725 729 732 742-743 745 748 753-756 766 772-774 776 779 785 788 793 801 807 814 818 "
    "823-826 832 843 857 859 867 874 879 881 918 934 944 946 948 950-951 954 964-965 970 973-974 "
    "985-987 993 1103"
)
_MINI_TRAIN = "61 553 655 757 796 1077 1094 1100"
_MINI_VAL = "103 916"


def official_splits(version: str) -> dict[str, str]:
    """From a scene's name to its split. Mini has splits of its own, which cross the full ones."""
    if "mini" in version:
        numbers = {"train": _numbers(_MINI_TRAIN), "val": _numbers(_MINI_VAL)}
    else:
        val, test = _numbers(_VAL), _numbers(_TEST)
        released = _numbers("1-1110") - _numbers(_NOT_RELEASED)
        numbers = {"train": released - val - test, "val": val, "test": test}
    return {f"scene-{number:04}": split for split in numbers for number in numbers[split]}


def _numbers(ranges: str) -> set[int]:
    """Ranges include both ends."""
    ends = (part.split("-") for part in ranges.split())
    return {number for end in ends for number in range(int(end[0]), int(end[-1]) + 1)}
