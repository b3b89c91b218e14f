"""From files to setups: names, precedence, and the errors that stop a run before it starts."""

import pytest

import hpcbench
from hpcbench.core.errors import UserError
from hpcbench.core.paths import RunPaths
from hpcbench.launch.plan.proposal import LaunchRequest, propose
from hpcbench.launch.plan.reconcile import reconcile
from hpcbench.store.plan import read_plan


@pytest.fixture(autouse=True)
def _in_the_lab(lab, monkeypatch):
    monkeypatch.chdir(lab.root)
    monkeypatch.setenv("HPCBENCH_SYSTEM", "local")
    lab.write("packets/tips/SKILL.md", "---\nname: tips\ndescription: Tips.\n---\nUnroll.")


def proposal(lab, **request):
    return propose(lab.workspace, LaunchRequest("x", **request))


def test_a_matrix_expands_to_named_setups_and_pairs(lab):
    lab.experiment(
        models="qwen3-coder, gpt-oss-120b",
        languages="c fortran",
        packets="none tips",
        compilers="gcc-autopar",
        variants={"default": {}, "hot": {"temperature": 1.5}},
        exclude=[{"model": "gpt-oss-120b", "language": "fortran"}],
        pairs=[{"vary": "packet", "control": "none"}],
    )
    plan = hpcbench.plan("x", system="mi350")
    setups = {setup["setup"]: setup for setup in plan["setups"]}

    assert len(setups) == 3 * 2 * 2 + 1
    assert setups["x-qwen3-coder-fortran-tips-hot"]["settings"]["temperature"]["value"] == 1.5
    assert [setups["x-gcc-autopar-c"][key] for key in ("model", "harness", "optimizer")] == [None, None, "gcc-autopar"]
    assert len(plan["pairs"]) == 6
    assert all(pair["treatment"].replace("-tips", "") == pair["control"] for pair in plan["pairs"])


def test_each_source_of_a_setting_beats_those_below_it(lab, monkeypatch):
    lab.write("layers/model-m.env", "ENGINE=vllm\nMODEL_ID=a/b\n")
    experiment, command, system = {"models": "m", "variants": {"default": {}}}, {}, "hardware: mi350, gpus_per_node: 8"
    lab.write("systems.yaml", f"s: {{{system}}}")

    def append(layer):
        return lambda n: (lab.root / "layers" / layer).open("a").write(f"\nMAX_TURNS={n}\n")

    sources = {
        "common.env": append("common.env"),
        "hardware-mi350.env": append("hardware-mi350.env"),
        "model-m.env": append("model-m.env"),
        "model-m@mi350.env": append("model-m@mi350.env"),
        "systems.yaml:1": lambda n: lab.write("systems.yaml", f"s: {{{system}, max_turns: {n}}}"),
        "site.env": append("site.env"),
        "x.max_turns": lambda n: experiment.update(max_turns=n),
        "x.variants.default": lambda n: experiment["variants"]["default"].update(max_turns=n),
        "HPCBENCH_MAX_TURNS": lambda n: monkeypatch.setenv("HPCBENCH_MAX_TURNS", str(n)),
        "command line": lambda n: command.update(max_turns=n),
    }
    for value, (origin, set_it) in enumerate(sources.items(), 1):
        set_it(value)
        lab.experiment(**experiment)
        setting = hpcbench.plan("x", system="s", **command)["setups"][0]["settings"]["max_turns"]
        assert setting["value"] == value
        assert origin in setting["origin"]


def test_layers_are_read_as_people_write_them_and_never_expanded(lab):
    text = '\ufeff# note\r\nexport ACCOUNT = "my $(lab)"  # why\r\n\r\n'
    text += "QOS='a#b'\r\nTIME=02:00:00 \r\nJUDGE_ENV='A=1 B=2'\r\n"
    lab.write("layers/site.env", text)
    lab.experiment(compilers="gcc", judge={"env": {"B": "3"}})
    setup = proposal(lab).plan.setups[0]

    assert (setup.operations.account, setup.operations.qos, setup.operations.time_limit) == ("my $(lab)", "a#b", 7200)
    assert setup.conditions.judge.env == {"A": "1", "B": "3"}


def test_extends_inherits_the_matrix_and_the_settings(lab):
    lab.write(
        "experiments/setups.yaml",
        "base: {study: tiny, models: scripted, repeats: 2, budget: {tokens: 1k, time: 1m}}\n"
        "x: {extends: base, budget: {time: 2m}}",
    )
    (setup,) = proposal(lab).plan.setups
    assert (setup.setup, setup.repeats) == ("x-scripted-c", 2)
    assert (setup.conditions.budget_tokens, setup.conditions.budget_time) == (1000, 120)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("modles: [scripted]", 'setups.yaml:3: x.modles: unknown key. Did you mean "models"?'),
        (
            "models:\n    - scripted\n    - qwen3-codr",
            'yaml:5: x.models: no model "qwen3-codr". Did you mean "qwen3-coder"?',
        ),
        ("models: scripted\n  packets: [tip]", 'setups.yaml:4: x.packets: no packet "tip". Did you mean "tips"?'),
        (
            "models: scripted\n  harnesses: opnai",
            'setups.yaml:4: x.harnesses: no harness "opnai". Did you mean "openai"?',
        ),
        ("compilers: gcc-autopr", 'setups.yaml:3: x.compilers: no compiler "gcc-autopr". Did you mean "gcc-autopar"?'),
        ("models: scripted\n  languages: fortan", 'x.languages: "fortan" is not allowed here. Did you mean "fortran"?'),
        ("models: scripted\n  languages: aie", "none of the kernels allows aie on cpu"),
        ("models: scripted\n  budget: {time: 90}", 'setups.yaml:4: x.budget.time: "90" is not a duration'),
        ("models: scripted\n  repeats: 0", "setups.yaml:4: x.repeats: should be greater than or equal to 1."),
        ("models: scripted\n  models: gpt-oss-120b", 'setups.yaml:4: duplicate key "models"'),
        (
            "models: scripted\n  packets: none tips\n  variants: {default: , tips: }",
            'two setups have the name "x-scripted-c-tips"',
        ),
        ("models: scripted\n  exclude: {model: scriptd}", 'x.exclude.model: no model "scriptd"'),
        ("models: scripted\n  pairs: {vary: packet, control: none}", "x.pairs: no two setups differ in packet"),
        ("models: ['a;b']", '"a;b" cannot be a name'),
        ("models: endpoint", "model-endpoint.env: MODEL_ID is not set"),
        ("extends: x", "in a circle"),
        ("repeats: 2", "nothing to run"),
        ("compilers: gcc\n  preset: XL", 'times2/manifest.yaml: sizes: no preset "XL"'),
        ("compilers: gcc\n  sbatch_options: --nodes=9", "hpcbench sets --nodes itself"),
        ("models: scripted\n  budget: {time: 2h}\n  time_limit: 1h", "Lower budget.time or raise time_limit"),
        ("models: glm-4.5-air\n  hardware: h100\n  tensor_parallel: 2", "until their product is at least 4"),
    ],
)
def test_a_mistake_names_its_file_line_and_fix(lab, lines, message):
    lab.write("experiments/setups.yaml", f"x:\n  study: tiny\n  {lines}\n")
    with pytest.raises(UserError) as error:
        proposal(lab)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("file", "text", "knobs", "message"),
    [
        ("tags/tiny.txt", "times2\ntimes33", [], 'tags/tiny.txt:2: no kernel "times33". Did you mean "times3"?'),
        ("layers/site.env", "\nACOUNT=x", [], 'site.env:2: ACOUNT: unknown key. Did you mean "ACCOUNT"?'),
        ("layers/site.env", "", ["SYSTEM=mi35"], 'no system "mi35". Did you mean "mi350"?'),
        ("layers/site.env", "", ["MODLES=a"], 'no knob "MODLES". Did you mean "MODELS"?'),
        ("layers/site.env", "", ["SYSTEM=mi350"], "needs an account"),
        ("layers/site.env", "ACCOUNT=a", ["SYSTEM=mi350", "MODELS=qwen3-8b"], "prepare x --system mi350"),
    ],
)
def test_submit_refuses_before_anything_starts(lab, file, text, knobs, message):
    lab.experiment(compilers="gcc")
    lab.write(file, text)
    assert message in lab.submit(*knobs, code=2)
    assert lab.run is None


def test_knobs_work_from_the_environment_and_a_dry_run_needs_no_slurm(lab):
    lab.experiment(compilers="gcc")
    lab.env |= {"DRY_RUN": "1", "SYSTEM": "h100", "MODELS": "qwen3-8b gpt-oss-120b"}
    output = lab.submit("SYSTEM=mi350", "ACCOUNT=a b", code=2)  # the models are not prepared

    assert output.count("#SBATCH --account='a b'") == 3
    assert "#SBATCH --job-name=x-gpt-oss-120b-c.wave1" in output
    assert "--signal" not in output
    assert "hardware-mi350.env" in output
    assert lab.run is None


@pytest.mark.parametrize("system", ["mi350", "mi300", "mi200", "h100"])
@pytest.mark.parametrize("experiment", ["smoke", "models"])
def test_the_shipped_models_fit_every_shipped_system(experiment, system, tmp_path):
    plan = hpcbench.plan(experiment, system=system, workspace=tmp_path, account="a")
    assert all(setup["script"] for setup in plan["setups"])
    assert [note for note in plan["refusals"] if "GPU" in note] == []


class TestSubmittingAgain:
    @pytest.fixture
    def again(self, lab):
        keys = {
            "models": "scripted",
            "compilers": "gcc",
            "repeats": 2,
            "pairs": {"vary": "optimizer", "control": "gcc"},
        }
        lab.experiment(**keys)
        first = proposal(lab).plan

        def submit_again(redo=(), request=None, **changes):
            lab.experiment(**keys | changes)
            return reconcile(first, proposal(lab, **request or {}), redo)

        return submit_again

    def test_operations_may_change(self, again):
        assert {s.operations.account for s in again(account="b", judge={"nodes": 2}, time_limit="3h").setups} == {"b"}

    def test_a_run_grows_with_its_pairs(self, again):
        plan = again(compilers="gcc autotune", repeats=3)
        assert ([len(setup.slots) for setup in plan.setups], len(plan.pairs)) == ([9, 9, 9], 2)

    def test_a_filter_shrinks_nothing(self, again):
        plan = again(request={"setups": ["*gcc*"], "kernels": ["times2"]})
        assert [len(setup.slots) for setup in plan.setups] == [6, 6]

    @pytest.mark.parametrize(
        ("changes", "message"),
        [
            ({"temperature": 1}, "x-scripted-c: temperature was None, now 1.0"),
            ({"build_timeout": "5m"}, "build_timeout was 1m, now 5m"),
            ({"judge": {"modules": "gcc/14"}}, "judge_modules was"),
            ({"repeats": 1}, "repeats was 2, now 1"),
            ({"pairs": []}, "pair x-scripted-c,x-gcc-c was removed"),
            ({"models": [], "pairs": []}, "setup x-scripted-c was removed"),
        ],
    )
    def test_anything_that_can_change_a_result_is_refused(self, again, changes, message):
        with pytest.raises(UserError, match=message):
            again(**changes)

    @pytest.mark.parametrize(
        ("file", "text", "message"),
        [
            ("tags/tiny.txt", "times2", "kernel times3 was removed"),
            ("benchmarks/loop_level_reasoning/times2/reference.c", "/* */", "kernel times2 changed"),
            ("envs/scripted-replies.yaml", "conversations: []", "the replies changed"),
        ],
    )
    def test_so_is_a_changed_file(self, lab, again, file, text, message):
        lab.write(file, text)
        with pytest.raises(UserError, match=message):
            again()

    def test_a_pairs_sides_cannot_be_launched_under_different_presets(self, again):
        with pytest.raises(UserError, match="preset is S in x-autotune-c, and M in its control x-gcc-c"):
            again(compilers="gcc autotune", request={"setups": ["x-autotune-c"], "settings": {"preset": "S"}})

    def test_the_latest_submission_sets_the_runs_own_operations(self, again):
        assert (
            again(request={"setups": ["x-gcc-c"], "settings": {"max_queued_jobs": 7}}).operations.max_queued_jobs == 7
        )

    def test_repeating_a_redo_goes_on_with_its_unfinished_revision(self, lab, again):
        second = again(redo=["x-gcc-c"])
        revisions = [
            reconcile(second, proposal(lab), ["x-gcc-c"], owed).setups[1].revision for owed in (["x-gcc-c"], [])
        ]
        assert revisions == [2, 3]

    def test_a_key_that_a_later_version_adds_does_not_stop_the_frozen_copy(self, again, tmp_path):
        plan = again()
        (tmp_path / "plan.json").write_text(plan.model_dump_json().replace('"account":', '"added":1,"account":'))
        assert read_plan(RunPaths(tmp_path)) == plan

    def test_redo_starts_a_revision_of_that_setup_alone(self, again):
        plan = again(redo=["x-scripted-c"], temperature=1)
        assert [(setup.setup, setup.revision) for setup in plan.setups] == [("x-scripted-c", 2), ("x-gcc-c", 1)]
        assert [(setup.revision, setup.conditions.temperature) for setup in plan.superseded] == [(1, None)]
