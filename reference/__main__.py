from reference.pages import FOLDER, pages

written = pages()
for stale in (FOLDER / "routes").glob("*.md"):
    stale.unlink()
for name, text in written.items():
    (FOLDER / name).parent.mkdir(exist_ok=True)
    (FOLDER / name).write_text(text, encoding="utf-8")
