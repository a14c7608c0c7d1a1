import pytest

BASE = """ToyRun.defender = @defender/ToyGreedy()
ToyRun.attacker = @attacker/ToyGreedy()
attacker/ToyGreedy.steps = 200
defender/ToyGreedy.steps = 300
"""


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        ("ToyGredy.steps = 1", 1, "there is no kind ToyGredy. Did you mean ToyGreedy?"),
        ("ToyRun.extra = [\n @ToyNet(),\n @ToyNte(),\n]", 3, "Did you mean ToyNet?"),
        ("ToyRun.extra = @ToySaved()", 1, "there is no kind ToySaved."),
        ("ToyGreedy.step = 1", 1, "ToyGreedy has no setting step. Did you mean steps?"),
        ("ToyRun.width = 1", 1, "Settings of that name: ToyNet.width."),
        ("ToyRun.attacker.rate = 1", 1, "Settings of that name: ToyGreedy.rate."),
        ("attacker.ToyGreedy.rate = 1", 1, "attacker/ToyGreedy if attacker is a scope"),
        ("rate = 1\nToyGreedy.rate = %rat", 2, "Did you mean rate?"),
        ("\nattacker/ToyGreedy.rate = 2", 2, "attacker/ToyGreedy.rate must be a finite number,"),
        ("ToyGreedy:\n  rate = 1\n  batch = 2.5", 3, "batch must be a whole number"),
        ("ToyGreedy.batch = 250", 1, "attacker/ToyGreedy.steps is set by a.gin, line 3."),
        ("rate = 7\nToyGreedy.rate = %rate", 1, "%rate through b.gin, line 2."),
        ("ToyRun.attacker = 'ToyGreedy'", 1, "An object is written @ToyGreedy(),"),
        ("ToyRun.attacker = @ToyNet()", 1, "of type Learner, or None, not @ToyNet()."),
        ("ToyRun.attacker = @x/ToySearch()", 1, "Add `x/ToySearch.depth = ...`."),
        ("ToyRun.attacker = @ToyGreedy", 1, "Write @ToyGreedy()."),
        ("ToyRun.attacker = @ToyGreedy(steps=3)", 1, "of its own: ToyGreedy.steps = ..."),
        ("ToyRun.seed = %gin.REQUIRED", 1, "ToyRun.seed has no value yet"),
        ("ToyRun.inner = @ToyRun()", 1, "@ToyRun() -> @ToyRun()"),
        ("a = %b\nb = %a\nToyRun.seed = %a", 2, "%a -> %b -> %a"),
        ("atacker/ToyGreedy.rate = 1", 1, "Set attacker/ToyGreedy.rate or defender/ToyGreedy.rate"),
        ("ToyRun.attacker = @atacker/ToyGreedy()", 1, "Write @attacker/ToyGreedy()"),
        ("ToyNet.width = 1\nToyGreedy.net = '@ToyNet()'", 2, "Remove the quotes."),
        ("n = 1\nToyRun.name = '%n'", 2, "in quotes, %n is only text."),
        ("ToyNet.width = 1", 1, "the config builds no ToyNet."),
        ("seed = 1", 1, "Settings of that name: ToyRun.seed."),
        ("rate = 1\nrat = 0\nToyGreedy.rate = %rate", 2, "Did you mean rate?"),
        ("include 'b.gin'", 1, "cycle: b.gin -> b.gin"),
        ("include 'aa.gin'", 1, "Did you mean a.gin?"),
        ("import toy_absent_module", 1, "cannot import toy_absent_module"),
        ("from __gin__ import dynamic_registration", 1, "not supported"),
    ],
)
def test_a_mistake_in_a_file_names_the_line_and_the_fix(refusal, text, line, expected):
    message = refusal(BASE, text)
    assert message.startswith(f"b.gin, line {line}: ")
    assert expected in message


@pytest.mark.parametrize(
    ("binding", "expected"),
    [
        ("ToyGreedy.steps=5", "Set attacker/ToyGreedy.steps or defender/ToyGreedy.steps instead."),
        ("ToySearch.steps=5", "or set attacker/ToyGreedy.steps or defender/ToyGreedy.steps"),
        ("atacker/ToyGreedy.rate=1", "no ToyGreedy is built in the scope atacker."),
        ("ToyRun.seed=abc", "must be a whole number, at least 0, not 'abc'."),
        ("ToyRun.mode=slow", "one of 'fast', 'exact'"),
        ("ToyRun.seed", "write Kind.setting=value"),
        ("ToyRun.seed=", "write Kind.setting=value"),
        ("Toy-Run.seed=1", "Toy-Run.seed is not a name."),
        ("seed=1", "ToyRun.seed"),
        ("ToyRun.tags=[a,b", "Add ]."),
        ("ToyRun.attacker=ToyGreedy", "An object is written @ToyGreedy(),"),
        ("ToyRun.name='a'\nToyRun.seed=1", "a --set of its own"),
    ],
)
def test_a_mistake_in_a_set_quotes_it(refusal, binding, expected):
    message = refusal(BASE, bindings=[binding])
    assert message.startswith("--set ")
    assert binding.partition("=")[0] in message.partition(": ")[0]
    assert expected in message


def test_a_set_that_reaches_only_some_objects_is_accepted(build):
    run = build(BASE, "attacker/ToyGreedy.rate = 1", bindings=["ToyGreedy.rate=0.25"])
    assert (run.defender.rate, run.attacker.rate) == (0.25, 1)


def test_a_set_for_a_replaced_object_is_refused(refusal):
    overlay = "ToyRun.attacker = @attacker/ToySearch()\nToySearch.depth = 1"
    message = refusal(BASE, overlay, bindings=["attacker/ToyGreedy.rate=1"])
    assert "Set defender/ToyGreedy.rate instead" in message


def test_a_set_for_a_macro_whose_uses_are_overridden_is_refused(refusal):
    message = refusal("n = 1\nToyRun.seed = %n", "ToyRun.seed = 2", bindings=["n=3"])
    assert message.startswith("--set n=3: this has no effect")


def test_a_bad_flag_is_named_as_a_flag(refusal):
    assert refusal(flags={"seed": -1}) == (
        "--seed: ToyRun.seed must be a whole number, at least 0, not -1."
    )


def test_a_refused_default_names_the_setting_that_clashes_with_it(refusal):
    assert refusal(BASE, bindings=["attacker/ToyGreedy.steps=2"]).splitlines() == [
        "a.gin, line 2: attacker/ToyGreedy.batch must not exceed steps, which is 2.",
        "attacker/ToyGreedy.steps is set by --set attacker/ToyGreedy.steps=2.",
        "It has its default value. To change it, add `attacker/ToyGreedy.batch = ...`.",
    ]


def test_quick_hides_no_wrong_value_and_owns_up_to_a_clash(refusal):
    assert "not 20.5" in refusal("ToyRun.epochs = 20.5", quick=True)
    assert "--quick lowered steps to 10" in refusal(BASE, "ToyGreedy.batch = 50", quick=True)


def test_an_include_cycle_is_spelt_out(refusal):
    message = refusal("include 'b.gin'", "\ninclude 'a.gin'")
    assert message.startswith("b.gin, line 2: the includes form a cycle: a.gin -> b.gin -> a.gin.")


def test_an_empty_file_is_refused(refusal):
    assert refusal(BASE, "\n").startswith("b.gin is empty.")
