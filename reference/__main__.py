from reference.pages import FOLDER, pages

for stale in (FOLDER / "routes").glob("*.md"):
    stale.unlink()
for name, text in pages().items():
    (FOLDER / name).parent.mkdir(exist_ok=True)
    (FOLDER / name).write_text(text, encoding="utf-8")
