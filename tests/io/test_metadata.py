import pandas as pd
import pytest

import annospat as asp

TABLE = "image,patient,condition,age\n1e3,02,NA,61\n007,1,Onset,54.5\nunused,3,Onset,7\n"


@pytest.fixture
def join(tmp_path):
    (tmp_path / "cells.csv").write_text("image,CD3\n007,0.5\n1e3,0.5\n007,0.5\n")

    def join(text, **options):
        (tmp_path / "patients.csv").write_text(text, "utf-8")
        return asp.read(tmp_path / "cells.csv", metadata=tmp_path / "patients.csv", **options).obs

    return join


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeffOur cohort\r\n\r\n" + TABLE.replace(",", ";").replace(".", ",").replace("\n", "\r\n;;;\r\n"),
        TABLE.replace("image", "Bild").replace(",", " , "),
        TABLE.replace("007", "C:\\scans\\007.ome.tiff").replace("1e3", "1E3.csv"),
        TABLE + "007,1,Onset,54.5\n",
    ],
    ids=range(5),
)
def test_rows_join_by_image_name(join, text):
    assert join(text).to_dict("list") == {
        "image": ["007", "1e3", "007"],
        "patient": ["1", "02", "1"],
        "condition": ["Onset", "NA", "Onset"],
        "age": [54.5, 61, 54.5],
    }


def test_a_dataframe_joins_by_its_index(tmp_path):
    (tmp_path / "cells.csv").write_text("image,CD3\n1,0.5\n2,0.5\n")
    frame = pd.DataFrame({"patient": [2, 1]}, pd.Index([1, 2], name="image"))
    assert asp.read(tmp_path / "cells.csv", metadata=frame).obs["patient"].tolist() == ["2", "1"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TABLE.replace("007", "7"), "no row for 1 of 2 images: '007'"),
        (TABLE + "007,1,Control,54.5\n", "lines 3 and 5: the image '007' has two rows"),
        (TABLE.replace("age", "patient"), "two columns named 'patient'"),
        (TABLE.split("\n", 1)[1], "not with a header"),
        ("", "is empty"),
    ],
    ids=range(5),
)
def test_a_faulty_table_is_refused(join, text, cause):
    with pytest.raises(ValueError, match=f"patients.csv.*{cause}"):
        join(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TABLE.replace("NA", "onset."), "both 'Onset' and 'onset.'"),
        (TABLE.replace("61", "?"), "among numbers"),
    ],
)
def test_slips_of_the_hand_warn(join, text, cause):
    with pytest.warns(asp.AnnospatWarning, match=cause):
        join(text)


def test_a_column_takes_the_spelling_that_was_asked_for(join):
    assert join(TABLE.replace("patient", "PATIENT"), obs="patient")["patient"].tolist() == ["1", "02", "1"]


@pytest.mark.parametrize("index", [None, "moved", "doubled"])
def test_a_data_frame_joins_whatever_its_index(tmp_path, index):
    (tmp_path / "cells.csv").write_text("image,CD3\n2,0.5\n1,0.5\n")
    table = pd.DataFrame({"image": [1, 2], "condition": ["early", "late"]}, index=[7, 1])
    if index == "moved":
        table = table.drop(columns="image").set_axis(pd.RangeIndex(1, 3, name="image"))
    elif index == "doubled":
        table = table.set_index("image", drop=False)
    obs = asp.read(tmp_path / "cells.csv", metadata=table).obs
    assert obs.to_dict("list") == {"image": ["2", "1"], "condition": ["late", "early"]}
