import ast
from pathlib import Path

SERVICE_ONLY = {"backend", "labelstudio_config", "label_studio_sdk", "flask", "sqlite3"}


def test_the_library_knows_nothing_of_the_service():
    imported = set()
    for path in (Path(__file__).parents[1] / "ubt_core").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    assert "torch" in imported and not imported & SERVICE_ONLY
