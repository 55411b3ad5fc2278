import json

import pytest
from PIL import Image

from ubt_core.api.inputs import readable_images
from ubt_core.data.formats import read_annotations
from ubt_core.errors import UserError

BOX = ("cat", [20, 10, 40, 30])


@pytest.fixture
def read(tmp_path):
    """Writes label files, and reads them against images of 200 × 100."""
    for name in ("a/0.jpg", "b/0.jpg", "one.jpg", "two.jpg"):
        (tmp_path / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (200, 100)).save(tmp_path / "images" / name)

    def read(target, files, part="boxes"):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        classes, examples = read_annotations(
            tmp_path / target, readable_images(tmp_path / "images")
        )
        found = {}
        for example in examples:
            boxes = getattr(example.targets, part)
            places = boxes.pixel_xywh((200, 100)).round(3).tolist()
            found[example.image.name] = [
                (classes[n], p) for n, p in zip(boxes.classes, places, strict=True)
            ]
        return classes, found

    return read


def coco(image=(), box=(), **top):
    return json.dumps(
        {
            "images": [
                {"id": 1, "file_name": "one.jpg", "width": 200, "height": 100} | dict(image)
            ],
            "categories": [{"id": 7, "name": "cat"}],
            "annotations": [{"image_id": 1, "category_id": 7, "bbox": BOX[1]} | dict(box)],
        }
        | top
    )


FAMILY = [
    {"id": 0, "name": "animals", "supercategory": "none"},
    {"id": 7, "name": "cat", "supercategory": "animals"},
]


@pytest.mark.parametrize(
    "text",
    [
        coco(),
        "\ufeff" + coco(),
        coco({"id": "x"}, {"image_id": "x", "category_id": "7"}),
        coco({"id": 0}, {"image_id": 0}),
        coco(categories=FAMILY),
        coco({"file_name": "C:\\data\\images\\one.jpg"}),
        coco({"file_name": "/home/other/one.jpg"}),
        coco({"width": 400, "height": 200}, {"bbox": [40, 20, 80, 60]}),
        coco({"width": None, "height": None}),
    ],
)
def test_coco_as_people_save_it(read, text):
    assert read("c.json", {"c.json": text}) == (["cat"], {"one.jpg": [BOX]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not valid JSON"),
        ("[]", "one JSON object"),
        (coco(box={"bbox": [1, 2, 3]}), r"annotations\.0\.bbox"),
        (coco(box={"category_id": 8}), "category 8"),
        (coco(box={"image_id": 2}), "image 2"),
        (coco({"file_name": "0.jpg"}), "could be a/0.jpg or b/0.jpg"),
        (coco({"file_name": "else.jpg"}), "such as else.jpg"),
        (coco({"width": 100, "height": 200}), "as displayed"),
    ],
)
def test_faulty_coco_is_explained(read, text, message):
    with pytest.raises(UserError, match=message):
        read("c.json", {"c.json": text})


def voc(difficult=0):
    corners = "<xmin>21</xmin><ymin>11</ymin><xmax>60.0</xmax><ymax>40</ymax>"
    thing = f"<name> cat </name><difficult>{difficult}</difficult><bndbox>{corners}</bndbox>"
    return f"<annotation><object>{thing}</object></annotation>"


def test_voc(read):
    files = {"voc/Annotations/a/0.xml": voc(), "voc/Annotations/two.xml": "<annotation/>"}
    assert read("voc", files) == (["cat"], {"a/0.jpg": [BOX], "two.jpg": []})


@pytest.mark.parametrize(
    ("target", "files"),
    [("c.json", {"c.json": coco(box={"iscrowd": 1})}), ("voc", {"voc/one.xml": voc(difficult=1)})],
)
def test_crowds_and_difficult_objects_are_neither_target_nor_background(read, target, files):
    assert read(target, files)[1] == {"one.jpg": []}
    assert read(target, files, "ignored")[1] == {"one.jpg": [BOX]}


@pytest.mark.parametrize(
    "names",
    [{"data.yaml": "names:\n  1: cat\n  0: no\n"}, {"labels/classes.txt": "\ufeffno\r\ncat\r\n"}],
)
def test_yolo(read, names):
    files = {
        "labels/one.txt": "\r\n1 0.2 0.25 0.2 0.3\r\n\r\n",
        "labels/a/0.txt": "",
        "labels/b/0.txt": "1 0.1 0.1 0.3 0.2 0.2 0.4",
    }
    expected = {"one.jpg": [BOX], "a/0.jpg": [], "b/0.jpg": [BOX]}
    assert read("labels", files | names) == (["no", "cat"], expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 .5 .5 .1 .1", "no class 1"),
        ("0 50 50 10 10", "fractions"),
        ("0 .5 .5", "expected a class"),
    ],
)
def test_faulty_yolo_names_the_line(read, line, message):
    with pytest.raises(UserError, match=f"one.txt, line 2: .*{message}"):
        read("labels", {"labels/one.txt": f"\n{line}", "classes.txt": "cat"})


def test_a_yolo_label_may_be_named_like_a_list_file(read, tmp_path):
    for name in ("test.jpg", "train.jpg"):
        Image.new("RGB", (200, 100)).save(tmp_path / "images" / name)
    files = {"y/classes.txt": "cat", "y/test.txt": "0 .2 .25 .2 .3", "y/train.txt": "./one.jpg"}
    assert read("y", files | {"y/.idea/project.xml": "<a/>"})[1] == {"test.jpg": [BOX]}


@pytest.mark.parametrize(
    ("target", "files"),
    [("c.json", {"c.json": coco({"file_name": "c/one.jpg"})}), ("voc", {"voc/c/one.xml": voc()})],
)
def test_the_labels_of_a_damaged_image_never_go_to_a_namesake(read, target, files):
    with pytest.raises(UserError, match="matches an image"):
        read(target, {"images/c/one.jpg": "damaged"} | files)
