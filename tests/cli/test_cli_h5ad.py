"""h5ad files, against the same cells as CSV."""

import gzip
import io
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import kerneldg as kdg
from kerneldg._cli.main import main
from kerneldg._tables import h5ad

anndata = pytest.importorskip("anndata")
h5py = pytest.importorskip("h5py")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:anndata")

FIT = "--label kind --domain donor --method mda -o m.kdg"
GENES = [f"G{j}" for j in range(12)]
RNG = np.random.default_rng(0)
KIND = np.arange(90) % 3
COUNTS = RNG.poisson(0.3 + 3 * (np.arange(12) % 3 == KIND[:, None]) + 4 * (np.arange(12) == 1))
COUNTS[:, 11] = 0
OBS = pd.DataFrame(
    {
        "kind": pd.Categorical(np.array(["B", "NK", "T"])[KIND]),
        "donor": pd.array(np.arange(90) // 30, "Int64"),
        "w": 1.0 + np.arange(90) % 2,
    },
    index=[f"AAC-{i}" for i in range(90)],
)


def write(path, X=COUNTS, genes=GENES, obs=OBS, store=sparse.csr_matrix, symbol="", **more):
    var = pd.DataFrame({"symbol": symbol}, genes)
    data = anndata.AnnData(None if X is None else store(X), obs, var, **more)
    with anndata.settings.override(allow_write_nullable_strings=True):
        data.write_h5ad(path)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(h5ad, "_MOST_BAND_ROWS", 40)
    write("t.h5ad")
    pd.DataFrame(COUNTS, OBS.index, GENES).join(OBS).to_csv("t.csv", index=False)

    def command(line, fails=False):
        code = main(line.split())
        command.out, command.err = capsys.readouterr()
        assert bool(code) == fails, command.err
        if not fails and line.startswith(("predict", "transform")) and " -o " not in line:
            return pd.read_csv(io.StringIO(command.out))
        return command.err

    return command


def same(a, b):
    a, b = (frame.drop(columns="cell", errors="ignore") for frame in (a, b))
    pd.testing.assert_frame_equal(a, b, atol=1e-6)


@pytest.mark.parametrize(
    ("store", "options"),
    [
        (sparse.csr_matrix, "--weight w"),
        (sparse.csc_matrix, "--drop w,G0"),
        (sparse.csr_matrix, "--drop w --arcsinh 0.5"),
        (np.float32, "--drop w --no-scale"),
    ],
)
def test_either_format_gives_the_same_model_and_predicts_the_other(run, store, options):
    write("t.h5ad", store=store)
    run(f"fit t.csv {FIT} {options}")
    expected = run("predict m.kdg t.csv")
    same(run("predict m.kdg t.h5ad"), expected)
    run(f"fit t.h5ad {FIT} {options}")
    same(run("predict m.kdg t.csv"), expected)
    same(found := run("predict m.kdg t.h5ad"), expected)
    assert list(found.cell) == list(OBS.index)
    rows = kdg.load("m.kdg")[-1].model_.steps[0].rows
    assert sparse.issparse(rows) == (store is not np.float32)


@pytest.mark.parametrize("options", ["", "--arcsinh 2"])
def test_genes_match_by_name_and_absent_ones_get_the_median(run, options):
    run(f"fit t.h5ad {FIT} {options}")
    filled = COUNTS.astype(float)
    filled[:, 1:3] = np.median(COUNTS[:, 1:3], axis=0)
    write("filled.h5ad", filled)
    order = [9, 2, 0, 10, 3, 8, 7, 2, 4, 6, 5]
    write("new.h5ad", COUNTS[:, order], [GENES[j] for j in order])
    found = run("predict m.kdg new.h5ad --keep donor")
    assert "lacks 2 of the 11 columns that the model reads: 'G1', 'G2'" in run.err
    assert "repeats counts as absent: 'G2'" in run.err
    same(found, run("predict m.kdg filled.h5ad --keep donor"))
    write("few.h5ad", COUNTS[:, :4], GENES[:4])
    assert "lacks 7 of the 11" in run("predict m.kdg few.h5ad", fails=True)


@pytest.mark.parametrize("option", ["layer", "obsm"])
def test_a_model_remembers_its_matrix(run, option):
    run(f"fit t.h5ad {FIT}")
    expected = run("predict m.kdg t.h5ad")
    write("u.h5ad", None, **{"layers" if option == "layer" else "obsm": {"mine": COUNTS}})
    assert f"has no X. Choose from --{option} mine" in run(f"fit u.h5ad {FIT}", fails=True)
    run(f"fit u.h5ad {FIT} --{option} mine")
    same(run("predict m.kdg u.h5ad"), expected)
    assert f"has no {option} 'mine'" in run("predict m.kdg t.h5ad", fails=True)


def test_a_file_for_each_donor_with_gaps_in_obs(run):
    obs = OBS.assign(kind=OBS.kind.where(np.arange(90) % 7 > 0))
    known = obs.kind.notna().to_numpy()
    write("known.h5ad", COUNTS[known][:, 1:], GENES[1:], obs[known])
    run(f"fit known.h5ad {FIT}")
    expected = run("predict m.kdg t.h5ad")
    Path("donors").mkdir()
    for donor, order in enumerate([np.arange(12), np.arange(12)[::-1], np.arange(1, 12)]):
        rows = slice(30 * donor, 30 * donor + 30)
        write(f"donors/{donor}.h5ad", COUNTS[rows, order], [GENES[j] for j in order], obs[rows])
    assert "some file lacks: 'G0'" in run("fit donors --label kind --method mda -o m.kdg")
    same(run("predict m.kdg t.h5ad"), expected)


def test_the_other_commands_agree_with_the_table(run):
    for command in (
        "compare t.{} --label kind --domain donor --drop w --methods kfd",
        "check m.kdg t.{} --json",
    ):
        outputs = []
        for suffix in "csv", "h5ad":
            run(f"fit t.{suffix} {FIT} --drop w,G11")
            run(command.format(suffix))
            lines = (x for x in run.out.splitlines() if x.startswith("kfd") or '"name"' in x)
            outputs.append([line.split()[:6] for line in lines])  # the seventh is a time
        assert outputs[0] == outputs[1] != []
    run("compare t.h5ad --label kind --domain donor --methods mda --predictions held.csv")
    held = pd.read_csv("held.csv")
    assert held.label.tolist() == OBS.kind[held.cell].tolist()
    features = kdg.load("m.kdg").transform(anndata.read_h5ad("t.h5ad")[:, ::-1])
    np.testing.assert_allclose(run("transform m.kdg t.h5ad").iloc[:, 1:], features, atol=1e-9)


def test_genes_are_found_in_a_column_of_var(run):
    run(f"fit t.h5ad {FIT}")
    write("ids.h5ad", COUNTS[:, ::-1], [f"ENSG{j}" for j in range(12)], symbol=GENES[::-1])
    same(run("predict m.kdg t.h5ad"), run("predict m.kdg ids.h5ad"))
    assert "by the column 'symbol' of var" in run.err


def test_a_file_from_before_anndata_0_7(run):
    columns = [OBS.index.to_numpy("S"), OBS.kind.cat.codes, OBS.donor.to_numpy(int)]
    with h5py.File("old.h5ad", "w") as file:
        file["obs"] = np.rec.fromarrays(columns, names="index,kind,donor")
        file["var"] = np.rec.fromarrays([np.array(GENES, "S")], names="index")
        file["uns/kind_categories"] = np.array(["B", "NK", "T"], "S")
        for part in "data", "indices", "indptr":
            file[f"X/{part}"] = getattr(sparse.csr_matrix(COUNTS), part)
        file["X"].attrs.update(h5sparse_format="csr", h5sparse_shape=COUNTS.shape)
    run(f"fit t.h5ad {FIT}")
    expected = run("predict m.kdg t.h5ad")
    run(f"fit old.h5ad {FIT}")
    pd.testing.assert_frame_equal(run("predict m.kdg old.h5ad"), expected)


def test_labels_from_a_table_and_one_site(run):
    assert "taken as one site" in run("fit t.h5ad --label kind --method mda -o m.kdg")
    expected = run("predict m.kdg t.h5ad")
    OBS.kind[::-1].rename("type").to_csv("types.csv")
    run("fit t.h5ad --labels types.csv --label type --method mda -o m.kdg")
    same(run("predict m.kdg t.h5ad"), expected)


def test_tables_and_cells_share_the_columns_of_one_output(run):
    run(f"fit t.h5ad {FIT}")
    found = run("predict m.kdg t.csv t.h5ad --keep donor")
    assert found.cell.fillna("").tolist() == [""] * 90 + list(OBS.index)
    same(found[:90].drop(columns="file"), found[90:].drop(columns="file").reset_index(drop=True))


def test_rarely_seen_genes_raise_no_alarm(run):
    rng = np.random.default_rng(0)
    rare = rng.random((400, 1500)) * (rng.random((400, 1500)) < 0.04)
    obs = pd.DataFrame({"kind": np.arange(400) % 2, "donor": np.arange(400) // 200})
    write("t.h5ad", rare, [f"G{j}" for j in range(1500)], obs.rename(index=str))
    run(f"fit t.h5ad {FIT}")
    run("predict m.kdg t.h5ad")
    assert "unlike" not in run.err


def test_a_method_that_needs_the_batch(run):
    run(f"fit t.h5ad {FIT} --param target_centering=batch")
    same(run("predict m.kdg t.h5ad"), run("predict m.kdg t.csv"))


def test_the_exported_graph_agrees(run):
    runtime = pytest.importorskip("onnxruntime")
    run(f"fit t.h5ad {FIT} --arcsinh 2")
    session = runtime.InferenceSession(kdg.to_onnx(kdg.load("m.kdg")).SerializeToString())
    (found,) = session.run(["probabilities"], {"X": COUNTS.astype(float)})
    np.testing.assert_allclose(found, run("predict m.kdg t.h5ad").iloc[:, 2:], atol=1e-9)


def test_bad_files_are_refused_with_the_cause(run):
    Path("cut.h5ad").write_bytes(Path("t.h5ad").read_bytes()[:2000])
    assert "is damaged" in run(f"fit cut.h5ad {FIT}", fails=True)
    with h5py.File("other.h5", "w") as file:
        file["matrix"] = [1]
    assert "HDF5 file, but not h5ad" in run(f"fit other.h5 {FIT}", fails=True)
    write("inf.h5ad", np.where(np.arange(12) == 4, np.inf, COUNTS))
    assert "cell 1, column 'G4'" in run(f"fit inf.h5ad {FIT}", fails=True)
    assert "one kind at a time" in run(f"fit t.h5ad t.csv {FIT}", fails=True)
    assert "t.csv is not one" in run(f"fit t.csv {FIT} --layer counts", fails=True)
    assert "cannot be compensated" in run(f"fit t.h5ad {FIT} --compensate", fails=True)
    assert "applies to obs" in run(f"fit t.h5ad {FIT} --missing 7")
    assert "cannot be compensated" in run("predict m.kdg t.h5ad --compensate", fails=True)
    Path("t.h5ad.gz").write_bytes(gzip.compress(Path("t.h5ad").read_bytes()))
    assert "holds no text" in run(f"fit t.h5ad.gz {FIT}", fails=True)
    with h5py.File("t.h5ad", "r+") as file:
        file["X/indices"][0] = 10**6
    assert "is damaged" in run(f"fit t.h5ad {FIT}", fails=True)


def test_raw_is_one_matrix(run):
    raw = {"X": sparse.csr_matrix(COUNTS), "var": pd.DataFrame(index=GENES)}
    write("both.h5ad", layers={"raw": COUNTS}, raw=raw)
    write("layer.h5ad", layers={"raw": COUNTS})
    write("raw.h5ad", raw=raw)
    assert "--layer layers/raw" in run(f"fit both.h5ad {FIT} --layer raw", fails=True)
    assert "one layout" in run(f"fit layer.h5ad raw.h5ad {FIT} --layer raw", fails=True)
    run(f"fit layer.h5ad {FIT} --layer raw")
    same(run("predict m.kdg both.h5ad"), run("predict m.kdg layer.h5ad"))
    assert "--layer raw.X" in run("predict m.kdg raw.h5ad", fails=True)


def test_other_sound_files_are_read(run):
    run(f"fit t.h5ad {FIT}")
    expected, cells = run("predict m.kdg t.h5ad"), anndata.read_h5ad("t.h5ad")
    cells.obsm["scores"] = pd.DataFrame(COUNTS, OBS.index, GENES).assign(phase="G1")
    with (
        anndata.settings.override(allow_write_nullable_strings=True),
        warnings.catch_warnings(action="ignore"),
    ):
        cells.write_zarr("t.zarr")
        cells.write_h5ad("z.h5ad", **pytest.importorskip("hdf5plugin").Zstd())
        cells.var["feature_is_filtered"] = np.isin(np.arange(12), [0, 3, 6, 9])
        cells.write_h5ad("filtered.h5ad")
    for given in "t.zarr", "z.h5ad", "z.h5ad --obsm scores":
        same(run(f"predict m.kdg {given}"), expected)
    assert "left out 'phase'" in run.err
    assert "relies on them" in run("predict m.kdg filtered.h5ad", fails=True)
    with pytest.raises(ValueError, match="relies on them"):
        kdg.load("m.kdg").predict(cells)


def test_counts_are_normalised_and_logarithms_refused(run):
    counts, genes = np.tile(COUNTS, 2), [f"G{j}" for j in range(24)]
    for name, X in {"t": counts, "deep": 7 * counts, "logs": np.log1p(counts)}.items():
        write(f"{name}.h5ad", X, genes)
    write("fewer.h5ad", 7 * counts[:, 1:], genes[1:])
    run(f"fit t.h5ad {FIT}")
    same(expected := run("predict m.kdg deep.h5ad"), run("predict m.kdg t.h5ad"))
    assert (run("predict m.kdg fewer.h5ad").prediction == expected.prediction).mean() > 0.95
    assert "takes raw counts" in run("predict m.kdg logs.h5ad", fails=True)
    assert "same treatment" in run(f"fit t.h5ad logs.h5ad {FIT}", fails=True)
    run(f"fit t.h5ad {FIT} --no-normalize")
    assert kdg.load("m.kdg")[0].depth_ is None


def test_gaps_in_a_sparse_matrix_are_filled_as_in_a_table():
    X = np.where(RNG.random(COUNTS.shape) < 0.1, np.nan, COUNTS)
    found, expected = (
        kdg.GeneEncoder().fit_transform(sparse.csr_array(X)),
        kdg.TableEncoder().fit(X),
    )
    origin = expected.transform(np.zeros((1, 12)))
    np.testing.assert_allclose(found.toarray(), expected.transform(X) - origin, atol=1e-12)


def test_scanpys_blood_cells(run):
    path = Path(os.environ.get("KERNELDG_DATA", "")) / "files" / "pbmc68k_reduced.h5ad"
    if not path.exists():
        pytest.skip("KERNELDG_DATA has no pbmc68k_reduced.h5ad")
    run(f"fit {path} --label bulk_labels --domain phase --method mda --layer raw -o m.kdg")
    found = run(f"predict m.kdg {path} --keep bulk_labels")
    assert found.cell[0] == "AAAGCCTGGCTAAC-1"
    assert (found.prediction == found.bulk_labels).mean() > 0.8
    run(f"check m.kdg {path}")
    assert "marks a gap" not in run.out


def test_answers_go_into_obs_of_a_copy(run):
    kinds = OBS.kind.cat.rename_categories({"T": "CD4/CD25 T", "NK": "CD4_CD25 T"})
    write("t.h5ad", obs=OBS.assign(kind=kinds))
    run(f"fit t.h5ad {FIT}")
    counts = COUNTS.copy()
    counts[7, :3] = 900
    write("new.h5ad", counts, layers={"more": COUNTS}, uns={"note": "mine"})
    before, options = Path("new.h5ad").read_bytes(), "--sets 0.8 --novelty --unassigned"
    expected = run(f"predict m.kdg new.h5ad {options}").set_index("cell")
    run(f"predict m.kdg new.h5ad {options} --keep donor -o out.h5ad")
    assert Path("new.h5ad").read_bytes() == before
    source, copy = anndata.read_h5ad("new.h5ad"), anndata.read_h5ad("out.h5ad")
    pd.testing.assert_frame_equal(copy.obs.iloc[:, :3], source.obs)
    np.testing.assert_array_equal(copy.X.toarray(), counts)
    np.testing.assert_array_equal(copy.layers["more"], COUNTS)
    assert copy.uns == {"note": "mine"}
    found = copy.obs.iloc[:, 3:]
    assert list(found)[2:4] == ["probability_CD4_CD25 T", "probability_CD4_CD25 T_"]
    assert found.prediction.isna().iloc[7]
    for (_, ours), (name, theirs) in zip(found.items(), expected.items(), strict=True):
        if name.startswith("prediction"):
            assert ours.cat.add_categories("").fillna("").tolist() == theirs.fillna("").tolist()
        else:
            np.testing.assert_allclose(ours, theirs, atol=1e-12)


def test_no_column_of_obs_is_replaced(run):
    run(f"fit t.h5ad {FIT}")
    write("0.h5ad", obs=OBS.assign(prediction=np.arange(90)))
    for n in range(2):
        run(f"predict m.kdg {n}.h5ad -o {n + 1}.h5ad")
    obs = anndata.read_h5ad("2.h5ad").obs
    assert obs.prediction.tolist() == list(range(90))
    assert obs.kerneldg_prediction.equals(obs.kerneldg2_prediction)
    assert "kerneldg2_probability_B" in obs


@pytest.mark.parametrize("more", ["", "--task regression"])
def test_numbers_stay_numbers_in_obs(run, more):
    write("t.h5ad", obs=OBS.assign(y=COUNTS[:, 0] + 0.5 if more else KIND))
    run(f"fit t.h5ad --label y --domain donor {more} -o m.kdg --method {'dica' if more else 'mda'}")
    run("predict m.kdg t.h5ad -o out.h5ad")
    found = anndata.read_h5ad("out.h5ad").obs.prediction
    assert (found.dtype == float) == bool(more)
    np.testing.assert_allclose(found.astype(float), run("predict m.kdg t.h5ad").prediction)


def test_a_copy_replaces_only_an_unchanged_copy(run):
    run(f"fit t.h5ad {FIT}")
    line = "predict m.kdg t.h5ad -o out.h5ad"
    run(line)
    run(line)
    with h5py.File("out.h5ad", "r+") as file:
        file["obsm/umap"] = np.ones((90, 2))
    assert "--overwrite" in run(line, fails=True)
    run(f"{line} --overwrite")
    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.read_h5ad("out.h5ad").write_h5ad("out.h5ad")
    assert "--overwrite" in run(line, fails=True)
    assert "also an input" in run("predict m.kdg t.h5ad -o t.h5ad --overwrite", fails=True)
    assert "t.csv is not h5ad" in run("predict m.kdg t.csv -o x.h5ad", fails=True)
    assert "there are 2" in run("predict m.kdg t.h5ad out.h5ad -o x.h5ad", fails=True)
    write("few.h5ad", COUNTS[:, :4], GENES[:4])
    assert "lacks" in run("predict m.kdg few.h5ad -o x.h5ad", fails=True)
    assert not [*Path().glob("x.h5ad"), *Path().glob(".partial*")]


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
@pytest.mark.parametrize("source", ["t.h5ad", "t.zarr"])
def test_a_copy_is_as_private_as_its_source(run, source):
    run(f"fit t.h5ad {FIT}")
    if source == "t.zarr":
        with (
            warnings.catch_warnings(action="ignore"),
            anndata.settings.override(allow_write_nullable_strings=True),
        ):
            anndata.read_h5ad("t.h5ad").write_zarr(source)
    Path(source).chmod(0o700)
    run(f"predict m.kdg {source} -o out.h5ad")
    assert Path("out.h5ad").stat().st_mode & 0o077 == 0
    copy = anndata.read_h5ad("out.h5ad")
    np.testing.assert_array_equal(copy.X.toarray(), COUNTS)
    assert copy.obs.prediction.tolist() == run("predict m.kdg t.h5ad").prediction.tolist()
