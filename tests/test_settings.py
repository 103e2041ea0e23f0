import pytest
import torch
from monai.bundle import ConfigWorkflow

from monai_breast.bundle_paths import bundle_path
from monai_breast.study.arms import first_arm
from tests.studies import CONFIGS, run_small


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_epoch": 3}, "'max_epoch' is not a setting. Did you mean 'max_epochs'"),
        ({"max_epochs": "ten"}, "max_epochs: 'ten' is not of type 'integer'"),
        ({"max_epochs": 0}, "max_epochs: 0 is less than"),
        ({"flip_average": "no"}, "flip_average: 'no' is not of type 'boolean'"),
        ({"protocol": "nsted"}, "Did you mean 'nested'"),
        ({"device": "gpu"}, "device: 'gpu'"),
        ({"device": "cuda:99"}, "no device 'cuda:99'"),
        ({"splits": 202401}, "looks like a number"),
        ({"splits": "$a.json"}, "If it is a path, start it with"),
        ({"fold": 3}, "--fold needs --run_id fit"),
        ({"network_def#dropuot": 0.1}, "no argument 'dropuot'. Did you mean 'dropout'"),
        ({"train#dataloader#batchsize": 2}, "Did you mean 'batch_size'"),
        ({"train#handler": []}, "Did you mean 'train#handlers'"),
        ({"train#dataset#data": "$@cohort.cases"}, "would bypass the folds"),
        ({"folds#protocol": "optimistic"}, "would bypass the folds"),
        ({"network_def#dropout": "abc"}, "takes a value such as 0.4"),
        ({"tracking": "mlflow"}, "Leave out --tracking"),
        ({"arms": {"a": {"poling": "mean"}}}, "Did you mean 'pooling'"),
        ({"arms": {"a": {"seed": 1}}}, "'seed' is the same for all arms"),
        ({"arms": {"../a": {}}}, "name it with"),
        ({"covariates": "age"}, "no column 'age'"),
    ],
)
def test_a_wrong_setting_stops_the_run_before_it_starts(settings, message, manifest, tmp_path):
    with pytest.raises(SystemExit, match=message):
        run_small(manifest, tmp_path, **settings)
    assert not (tmp_path / "study.json").exists()


def test_json_words_on_the_command_line_mean_what_they_say():
    arm = first_arm("baa_mil", [], {"flip_average": "false", "splits": "null", "optimizer#fused": "false"})
    assert (arm.settings["flip_average"], arm.settings["splits"], arm.config["optimizer"]["fused"]) == (
        False,
        None,
        False,
    )


def test_only_the_phantom_run_is_shrunk(manifest):
    real, phantom = (first_arm("baa_mil", [], overrides).settings for overrides in ({"manifest": str(manifest)}, {}))
    assert (real["image_size"], real["max_epochs"], real["protocol"]) == (224, 30, "nested")
    assert {name for name in real if real[name] != phantom[name]} == {
        "manifest",
        "output_dir",
        "image_size",
        "max_epochs",
    }


@pytest.mark.parametrize(
    ("bundle", "fixture"), [("baa_mil", "manifest"), ("cem", "cem_manifest"), ("cbm", "cbm_manifest")]
)
def test_the_config_has_monais_training_properties(bundle, fixture, request, tmp_path):
    manifest = request.getfixturevalue(fixture)
    workflow = ConfigWorkflow(
        str(bundle_path(bundle) / "configs/train.json"), manifest=str(manifest), output_dir=str(tmp_path)
    )
    workflow.initialize()
    assert workflow.check_properties() == []
    assert isinstance(workflow.network_def, torch.nn.Module)


@pytest.mark.parametrize("bundle", ["baa_mil", "cbm", "cem"])
def test_every_setting_is_documented(bundle):
    page = (CONFIGS.parents[2] / "docs/settings.md").read_text()
    assert [name for name in first_arm(bundle, [], {}).settings if f"`{name}`" not in page] == []
