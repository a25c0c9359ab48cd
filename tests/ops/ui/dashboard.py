"""The dashboard in a browser, and all that it has logged and requested."""

from urllib.parse import urlencode

from playwright.async_api import expect

from tests.harness.waiting import eventually

_NOTE_TOASTS = """new MutationObserver((changes) => {
    for (const { target, addedNodes } of changes) {
        if (target.id === "toasts") addedNodes.forEach((it) => noteToast(it.className, it.textContent));
    }
}).observe(document, { subtree: true, childList: true })"""


class Dashboard:
    def __init__(self, page):
        self.page = page
        self.main = page.get_by_role("main")
        self.requests = []
        # The browser logs each failed request. A test that makes one fail says so here.
        self.expects_failed_requests = False
        self.origins = []  # that the page may call
        self._errors = []
        self._toasts = []
        # A violation of the content security policy is logged as an error too.
        page.on("console", lambda message: message.type == "error" and self._note(message.text))
        page.on("pageerror", lambda error: self._note(str(error)))
        page.on("request", lambda request: self.requests.append(request.url))

    def _note(self, error):
        if not (self.expects_failed_requests and error.startswith("Failed to load resource")):
            self._errors.append(error)

    async def note_toasts(self):
        """A toast goes after a few seconds, so a slow test would miss it."""
        await self.page.expose_function("noteToast", lambda style, text: self._toasts.append((style, text)))
        await self.page.add_init_script(_NOTE_TOASTS)

    async def has_toasted(self, text, tone=""):
        await eventually(lambda: any(tone in style and text in " ".join(said.split()) for style, said in self._toasts))

    async def open(self, sidecar, view="", **params):
        self.origins = [sidecar.url]
        await self.go(view, **params)

    async def go(self, view, **params):
        await self.page.goto(f"{self.origins[0]}/ui#/{view}?{urlencode(params)}")

    async def shows(self, *texts):
        for text in texts:
            await expect(self.main).to_contain_text(text)

    async def says(self, state):
        """Wait for this word on the connection, such as "Live"."""
        await expect(self.page.locator(".connection").get_by_role("status")).to_have_text(state)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    async def press(self, name):
        """A busy button ignores a click, and a busy view still has the buttons of the address before."""
        idle = self.page.locator("button:not([aria-busy], [aria-busy] *)")
        await self.page.get_by_role("button", name=name, exact=True).first.and_(idle).click()

    async def confirm(self, name, text=None):
        """Press a button that asks first."""
        await self.press(name)
        dialog = self.page.get_by_role("dialog")
        if text:
            await dialog.get_by_role("textbox").first.fill(text)
        await dialog.get_by_role("button", name=name, exact=True).click()

    def assert_it_behaved(self):
        assert self._errors == []
        assert [url for url in self.requests if not url.startswith(tuple(f"{it}/" for it in self.origins))] == []
