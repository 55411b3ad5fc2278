"""Adds the click tool, a smart `KeyPoint` control, to a labelling interface, and removes it."""

from xml.etree.ElementTree import Element

from backend.store.database import Store
from backend.store.facts import Fact, Link
from backend.store.schema import Schema
from backend.studio.client import Studio, StudioError, explained
from backend.studio.interface import config_text, parse_config
from labelstudio_config import CLICK_CONTROL, FOLDER

CONTROL = f".//KeyPoint[@name='{CLICK_CONTROL}']"
TOGGLES_HINT = " Auto-Annotation and Auto-Accept Suggestions, below, must be on."
"""The embedded Label Studio switches them on by itself."""


class ClickTool(Fact):
    """The interface just before and just after the tool was added."""

    before: str | None = None
    after: str | None = None


def has_click_tool(config: str | None) -> bool:
    return parse_config(config or "<View/>").find(f"{CONTROL}[@smart='true']") is not None


def offers_click_tool(studio: Studio) -> bool:
    return has_click_tool(_config(studio))


def add_click_tool(store: Store, studio: Studio) -> None:
    """Add the tool to the interface.

    The embedded project gets it only once, so that it can be removed for good.
    """
    before, is_embedded = _config(studio), store.get(Link).image_folder
    if has_click_tool(before) or (is_embedded and store.get(ClickTool).after):
        return
    hint = "" if is_embedded else TOGGLES_HINT
    _set_config(studio, with_click_tool(before, store.get(Schema).image_tag, hint))
    store.put(ClickTool(before=before, after=_config(studio)))


def remove_click_tool(store: Store, studio: Studio) -> None:
    """Remove the tool, and keep any other changes that were made to the interface."""
    record = store.get(ClickTool)
    if record.before is None:
        return
    config = _config(studio)
    restored = (
        record.before if config == record.after else without_click_tool(config, record.before)
    )
    try:
        _set_config(studio, restored)
    except StudioError as error:
        if CLICK_CONTROL not in str(error):
            raise
        _set_config(studio, _with_unusable_control(restored, store.get(Schema).image_tag))
    store.put(ClickTool())


def with_click_tool(config: str, image_tag: str, hint: str = "") -> str:
    """The config with the click tool.

    Smart tools are turned off on the other controls, as Label Studio deletes what they draw.
    """
    view = parse_config(config)
    _remove_tool(view)
    for tag in view.iter():
        if tag.get("toName") == image_tag:
            tag.set("smart", "false")
    control, header = tool = parse_config((FOLDER / "click_tool.xml").read_text())
    control.set("toName", image_tag)
    header.attrib["value"] += hint
    view.append(tool)
    return config_text(view)


def without_click_tool(config: str, original: str) -> str:
    view = parse_config(config)
    _remove_tool(view)
    former = {tag.get("name"): tag for tag in parse_config(original).iterfind(".//*[@toName]")}
    for tag in view.iterfind(".//*[@toName][@smart='false']"):
        if (old := former.get(tag.get("name"))) is not None:
            del tag.attrib["smart"]
            tag.attrib |= {key: value for key, value in old.items() if key == "smart"}
    return config_text(view)


def _with_unusable_control(config: str, image_tag: str) -> str:
    """Label Studio keeps a control that an annotation mentions. This one shows no tool."""
    view = parse_config(config)
    _remove_tool(view)
    attributes = {"name": CLICK_CONTROL, "toName": image_tag, "smart": "false", "smartOnly": "true"}
    view.append(Element("KeyPoint", attributes))
    return config_text(view)


def _remove_tool(view: Element) -> None:
    for path in (".//View[@className='ubt-click-tool']", CONTROL):
        if (tag := view.find(path)) is not None:
            view.findall(f"{path}/..")[0].remove(tag)


def _config(studio: Studio) -> str:
    with explained(studio.url):
        return studio.api.projects.get(studio.project).label_config or ""


def _set_config(studio: Studio, config: str) -> None:
    with explained(studio.url):
        studio.api.projects.update(studio.project, label_config=config)
