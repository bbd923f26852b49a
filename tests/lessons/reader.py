"""What a curious reader does. This runs inside a lesson's kernel."""

import intrinlab as il


def other_positions(control, is_thorough):
    if hasattr(control, "options"):
        count = len(control.options)
        positions = range(count) if is_thorough else [0, count - 1]
    else:
        positions = [control.min, control.max]
        if is_thorough:
            positions.append(control.min + control.step)
    return [position for position in positions if position != control.value]


def turn_knobs(try_it, is_thorough):
    """One knob at a time. A setting may be refused with an `il.Error`, but not all of them."""
    drawn = int(try_it.error is None)
    first_picture = try_it.picture
    for name, control in try_it.controls.items():
        first = control.value
        follows = False
        for position in other_positions(control, is_thorough):
            control.value = position
            if try_it.error is None:
                drawn += 1
            elif not isinstance(try_it.error, il.Error):
                setting = getattr(control, "label", position)
                raise AssertionError(
                    f"{try_it.__name__} fails at {name}={setting}"
                ) from try_it.error
            follows = follows or try_it.picture != first_picture
        assert follows, f"the picture of {try_it.__name__} ignores {name}"
        # Going back unseen saves drawing the first picture again.
        draw, try_it._draw = try_it._draw, lambda: None
        control.value = first
        try_it._draw = draw
    assert drawn, f"{try_it.__name__} is refused at every setting"


def expect_refusal(verdict, words):
    assert "Not yet" in verdict.text and not verdict, f"a wrong answer got: {verdict}"
    assert words in verdict.text, f"expected {words!r} in: {verdict}"
