"""Hiding a finding never hides another."""

import json
import random
from fnmatch import fnmatchcase

import numpy as np
import pytest

import qlint
from fixtures.net import Net
from qlint.rules import all_rules
from qlint.support.sieve import Sieve
from tests.support import faults
from tests.support.helpers import command, found

WAYS = ["select", "ignore", "ignores", "baseline"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def hiding(rule, way, net, **options):
    """The report on a model, with the findings of one rule hidden in one way."""
    path = net.save("m.tflite")
    code = next(known.code for known in all_rules() if known.name == rule)
    if way == "select":
        options["select"] = [known.code for known in all_rules() if known.code != code]
    elif way == "ignore":
        options["ignore"] = rule
    elif way == "ignores":
        path.with_name("qlint.toml").write_text(f'[[ignores]]\nrule = "{rule}"\nreason = "known"')
    else:
        asked = [f"--{key}={value}" for key, value in options.items()]
        command(path, *asked, "--write-baseline", "known.json", cwd=".")
        document = json.loads(path.with_name("known.json").read_text())
        document["entries"] = [entry for entry in document["entries"] if entry["rule"] == code]
        path.with_name("known.json").write_text(json.dumps(document))
        options["baseline"] = "known.json"
    return qlint.lint(path, **options)


def names(report):
    return [finding.rule.name for finding in report.findings]


def two_faults():
    net = Net().flatten("flat").dense("layer")
    net["flat"].scale *= 1.05
    faults.requantize_bias(net, 50)
    return net


@pytest.mark.parametrize("way", WAYS)
def test_a_second_fault_shows_once_the_first_is_hidden(way):
    assert found(two_faults()) == ["parameters-differ"]
    report = hiding("parameters-differ", way, two_faults())
    assert (names(report), report.gaps) == (["bias-scale"], [])


@pytest.mark.parametrize("way", WAYS)
def test_wiped_channels_show_once_the_granularity_finding_is_hidden(way):
    net = Net().depthwise("layer", per_channel=False, gains=(1, 0, 0, 1))
    assert found(net, granularity="channel") == ["per-tensor-weights"]
    report = hiding("per-tensor-weights", way, net, granularity="channel")
    assert names(report) == ["wiped-channels"]


def test_a_finding_that_was_made_a_warning_hides_no_error():
    levels = {"parameters-differ": "warning"}
    assert found(two_faults(), levels=levels) == ["bias-scale", "parameters-differ"]


def test_a_written_baseline_holds_what_its_own_entries_bring_out():
    two_faults().save("m.tflite")
    command("m.tflite", "--write-baseline", "known.json", cwd=".")
    report = qlint.lint("m.tflite", baseline="known.json")
    assert (report.findings, report.notices, report.models[0].baselined) == ([], [], 2)


@pytest.mark.parametrize("way", WAYS)
def test_an_unknown_type_stays_unchecked_and_that_is_said(way):
    net = Net().conv("layer")
    net["layer/weights"].data, net["layer/weights"].dtype = bytes(144), 40
    report = hiding("unchecked-tensor", way, net)
    assert report.findings == []
    (gap,) = report.gaps
    assert "QL007 unchecked-tensor is hidden at 1 site" in gap


def test_what_a_hidden_invalid_scale_obscures_is_said_and_the_rest_is_checked():
    net = Net().conv("layer").conv("next", per_channel=False)
    net["layer"].scale, net["next/weights"].zero_point = np.nan, 3
    assert found(net) == ["invalid-scale"]
    report = hiding("invalid-scale", "ignore", net)
    assert names(report) == ["weight-zero-point"]
    assert "what is computed from those scales could not be checked" in report.gaps[0]


@pytest.mark.parametrize("fault", faults.FAULTS, ids=lambda fault: fault.name)
def test_hiding_a_fault_brings_no_internal_error_and_no_error_on_a_working_model(fault):
    findings = found(fault.twins()[1], "error", ignore=fault.rule)
    assert fault.level == "error" or findings == []


def test_the_sieve_misses_no_pattern_and_offers_few():
    dice = random.Random(0)
    for _ in range(200):
        patterns = ["".join(dice.choices("abc/*?", k=dice.randint(1, 9))) for _ in range(40)]
        text = "".join(dice.choices("abc/", k=dice.randint(1, 50)))
        matching = {n for n, pattern in enumerate(patterns) if fnmatchcase(text, pattern)}
        assert matching <= set(Sieve(patterns, r"[*?]").candidates(text))
    sieve = Sieve((f"*encoder/block{number}/*" for number in range(1000)), r"[*?]")
    assert 123 in (offered := sieve.candidates("model/encoder/block123/conv"))
    assert len(offered) < 5


def test_what_a_lowered_fault_obscures_is_said():
    net = Net().conv("layer")
    net["layer"].scale = np.nan
    (gap,) = qlint.lint(net.bytes(), levels={"invalid-scale": "note"}).gaps
    assert "QL101 invalid-scale is lowered at 1 site" in gap
