"""The settings file: finding it, overrides, levels, excludes, ignores and mistakes."""

import os
from pathlib import Path

import pytest

import qlint
from fixtures.net import Net
from qlint.support.patterns import FilePatterns
from tests.support.helpers import posix


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    for folder in ("models", "reference"):
        (tmp_path / folder).mkdir()
    net = Net().conv("net/first/Conv2D", per_channel=False).conv("second[0]", per_channel=False)
    net.flatten("flat").dense("fc", per_channel=False).save(tmp_path / "models/a.tflite")
    Net(dtype="float32").conv("conv").save(tmp_path / "reference/a_float.tflite")
    monkeypatch.chdir(tmp_path)


def write(text, name="qlint.toml"):
    Path(name).write_text(text)


def rules(path="models", **options):
    return [finding.rule.name for finding in qlint.lint(path, **options).findings]


BOTH = ["per-tensor-weights", "per-tensor-dense"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("qlint.toml", b'granularity = "channel"'),
        ("qlint.toml", b'\xef\xbb\xbf# caf\xc3\xa9\r\nGranularity = " Per-Channel "\r\n'),
        ("qlint.toml", b'[tool.qlint]\ngranularity = ["channel"]'),
        (".qlint.toml", b'granularity = "channel"'),
        ("Qlint.toml", b'granularity = "channel"'),
        ("pyproject.toml", b'[tool.tflite-qlint]\ngranularity = "channel"'),
        ("PyProject.toml", b'[tool.tflite_qlint]\ngranularity = "channel"'),
        ("pyproject.toml", b'[ tool."Qlint" ]\ngranularity = "channel"'),
        ("pyproject.toml", b'[tool]\nqlint = { granularity = "channel" }'),
        ("pyproject.toml", b'[project]\nname = "x"\n[tool.qlint.granularity]\ndefault = "channel"'),
    ],
)
def test_settings_are_found_from_a_subfolder(name, content, monkeypatch):
    Path(name).write_bytes(content)
    write("[project]\nthis is broken, and not ours", "models/pyproject.toml")
    assert rules() == BOTH
    monkeypatch.chdir("models")
    assert rules(".") == BOTH
    assert rules(".", config=False) == []


def test_options_win_over_the_file():
    write('granularity = { default = "channel", FULLY_CONNECTED = "any" }\nignore = ["QL201"]')
    assert rules() == []
    assert rules(select="QL2") == ["per-tensor-weights"]
    assert rules(granularity="FULLY_CONNECTED=channel") == ["per-tensor-dense"]
    assert rules(granularity="channel") == ["per-tensor-dense"]


@pytest.mark.parametrize("pattern", ["reference/*_float.tflite", "reference\\*", "*_float.*"])
def test_overrides_are_relative_to_the_file(pattern, monkeypatch):
    write(f"scheme = 'int8'\n[[overrides]]\nfiles = ['{pattern}']\nscheme = 'float'")
    assert rules(".") == []
    monkeypatch.chdir("reference")
    assert rules("a_float.tflite") == rules(Path("a_float.tflite").absolute()) == []
    assert rules(".", scheme="int8") == ["not-quantized"]


def test_levels_and_fail_on():
    write('granularity = "channel"\n[levels]\nper-tensor-dense = "note"\nQL2 = "warning"')
    report = qlint.lint("models")
    assert [finding.level for finding in report.findings] == ["warning", "note"]
    assert (report.exit_code, qlint.lint("models", fail_on="warning").exit_code) == (0, 1)


def test_an_excluded_file_is_passed_over_and_if_named_is_said_to_be():
    write('exclude = ["reference"]')
    assert [model.path for model in qlint.lint(".").models] == [
        os.path.join(".", "models", "a.tflite")
    ]
    report = qlint.lint("reference/a_float.tflite")
    assert (report.models, report.exit_code) == ([], 0)
    assert "exclude" in report.notices[0]


def ignoring(extra):
    write(f'granularity = "channel"\n[[ignores]]\nrule = "QL201"\nreason = "measured"\n{extra}')


@pytest.mark.parametrize(
    ("extra", "left"),
    [
        ("", []),
        ('layers = ["first"]', ["second[0]"]),
        ('layers = "*/first/*"\nfiles = "models/*.tflite"', ["second[0]"]),
        ('layers = ["second[0]"]', ["net/first/Conv2D"]),
    ],
)
def test_ignored_sites_vanish_and_are_counted(extra, left):
    ignoring(extra)
    report = qlint.lint("models")
    sites = [site.layer for f in report.findings if f.code == "QL201" for site in f.sites]
    assert (sites, report.notices) == (left, [])
    assert f"({2 - len(left)} site" in report.tally
    if left:
        assert report.findings[0].message.startswith("1 convolution has")


@pytest.mark.parametrize(
    ("extra", "notice"),
    [('layers = ["gone"]', "matches no finding"), ('files = ["gone.tflite"]', "matches no file")],
)
def test_an_ignore_that_matches_nothing_is_reported(extra, notice):
    ignoring(extra)
    assert notice in qlint.render(qlint.lint("models"))


def test_a_partial_run_does_not_call_other_ignores_unused():
    ignoring('files = ["models/a.tflite"]')
    assert qlint.lint("reference").notices == qlint.lint("models", select="QL202").notices == []


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('granularty = "channel"', "unknown key 'granularty'; did you mean 'granularity'?"),
        (
            'granularity = "chanel"',
            "granularity: unknown granularity 'chanel'; did you mean 'channel'?",
        ),
        ('granularity = { CONV2D = "any" }', "did you mean 'CONV_2D'?"),
        ('granularity = { ADD = "any" }', "does not apply to ADD"),
        ('target = ["ethos-u56"]', "target: unknown target 'ethos-u56'; did you mean 'ethos-u"),
        ('ignore = ["float-iland"]', "did you mean 'float-island'?"),
        ('strict = "true"', "strict: expected true or false"),
        ("scheme = 8", "scheme: expected some text"),
        ("scheme = int8", "not valid TOML"),
        ('exclude = ["models\\test"]', "write paths with /"),
        ('exclude = ["models\\old"]', "write paths with /"),
        ('[[ignores]]\nrule = "QL201"', "ignores: entry 1: reason is missing"),
        ('[[overrides]]\nfiles = ["a"]\nshceme = "int8"', "entry 1: unknown key 'shceme'"),
        ('[[overrides]]\nscheme = "int8"', "files is missing"),
        ('[[ignores]]\nrule = "QL2"\nreason = "x"\nlayers = []', "layers is empty"),
        ('[[ignore]]\nrule = "QL201"', "[[ignores]]"),
        ('[qlint]\nscheme = "int8"', "top of the file"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(content, words):
    write(content)
    with pytest.raises(qlint.UsageError) as raised:
        rules()
    assert str(raised.value).startswith("qlint.toml: ")
    assert words in str(raised.value)


def test_utf16_is_named():
    Path("qlint.toml").write_text('scheme = "int8"', encoding="utf-16")
    with pytest.raises(qlint.UsageError, match="save it as UTF-8"):
        rules()


@pytest.mark.parametrize(
    ("pattern", "matched"),
    [
        ("*.tflite", True),
        ("b", True),
        ("b/", True),
        ("a/b", True),
        ("./a/**/m.tflite", True),
        ("**/b/*", True),
        ("a/*.tflite", False),
        ("/b", False),
        ("m", False),
        ("A/B/M.TFLite", True),
        ("**/" * 40 + "x", False),
    ],
)
def test_patterns(pattern, matched):
    assert FilePatterns([[pattern]], ".").matching("a/b/m.tflite") == ({0} if matched else set())


def test_no_pattern_excludes_the_folder_that_it_is_relative_to(monkeypatch):
    write('exclude = [".*"]\ngranularity = "channel"')
    assert set(rules(".")) >= set(BOTH)
    monkeypatch.chdir("models")
    assert set(rules("..")) >= set(BOTH)


def test_a_run_that_could_check_nothing_is_refused():
    for options in ({"exclude": "models"}, {"select": "QL201"}, {"exclude": "!a"}, {"target": ","}):
        with pytest.raises(qlint.UsageError):
            rules(**options)


def test_selecting_rules_never_cancels_a_demand_in_silence():
    assert rules("reference", granularity="channel", select="granularity") == ["not-quantized"]
    notices = qlint.lint("models", scheme="int16", target="one", select="QL1").notices
    assert [notice.split()[0] for notice in notices] == ["--scheme", "--target"]


@posix
def test_patterns_see_a_linked_folder_by_its_own_name(tmp_path_factory):
    store = Path("models").rename(tmp_path_factory.mktemp("store") / "models")
    Path("prod").symlink_to(store)
    write('[[overrides]]\nfiles = ["prod/*"]\ngranularity = "channel"')
    assert rules("prod") == BOTH


def test_an_override_that_matches_no_file_is_reported():
    write('[[overrides]]\nfiles = ["modles/*"]\n[[overrides]]\nfiles = ["reference"]')
    assert qlint.lint("models").notices == ["qlint.toml: overrides entry 1 matches no file"]


def test_a_file_that_sets_nothing_shadows_nothing():
    write('[tool.qlint]\ngranularity = "channel"', "pyproject.toml")
    write("# to do")
    write("", "models/qlint.toml")
    report = qlint.lint("models")
    assert (rules(), report.models[0].settings, report.notices) == (BOTH, "pyproject.toml", [])


@pytest.mark.parametrize(
    ("name", "heading"), [(".qlint.toml", ""), ("pyproject.toml", "[tool.tflite-qlint]")]
)
def test_settings_that_others_shadow_are_named(name, heading):
    write('scheme = "int8"')
    write(f'{heading}\ngranularity = "channel"', name)
    (gap,) = qlint.lint("models").gaps
    assert f"{name} is not used, since qlint.toml comes first" in gap


@pytest.mark.parametrize("pattern", ["*.tflite", "models/kws.tflite", "MODELS"])
def test_letter_case_does_not_count_in_a_pattern(pattern):
    Path("models/a.tflite").rename("models/KWS.TFLITE")
    write(f'[[overrides]]\nfiles = ["{pattern}"]\ngranularity = "channel"')
    assert rules() == BOTH


@posix
@pytest.mark.parametrize("pattern", ["prod/*.tflite", "prod", "models/*.tflite"])
@pytest.mark.parametrize("path", [".", "prod", "models", "prod/a.tflite", "models/a.tflite"])
def test_an_override_holds_by_either_name_of_a_linked_folder(pattern, path):
    Path("prod").symlink_to("models")
    write(f'exclude = "reference"\n[[overrides]]\nfiles = "{pattern}"\ngranularity = "channel"')
    assert (rules(path), qlint.lint(path).notices) == (BOTH, [])


@posix
def test_links_to_the_root_do_not_hang_the_search_for_an_idle_entry():
    for name in ("here", "models/up"):
        Path(name).symlink_to(Path.cwd())
    ignoring('files = ["gone.tflite"]\n[[overrides]]\nfiles = ["**/gone.tflite"]')
    assert [gap.endswith("matches no file") for gap in qlint.lint(".").gaps] == [True, True]
