"""The dashboard in a browser, and all that it has logged and requested."""

from urllib.parse import urlencode

from playwright.async_api import expect


class Dashboard:
    def __init__(self, page):
        self.page = page
        self.main = page.get_by_role("main")
        self.requests = []
        # The browser logs each failed request. A test that makes one fail says so here.
        self.expects_failed_requests = False
        self.origins = []  # that the page may call
        self._errors = []
        # A violation of the content security policy is logged as an error too.
        page.on("console", lambda message: message.type == "error" and self._note(message.text))
        page.on("pageerror", lambda error: self._note(str(error)))
        page.on("request", lambda request: self.requests.append(request.url))

    def _note(self, error):
        if not (self.expects_failed_requests and error.startswith("Failed to load resource")):
            self._errors.append(error)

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
        await self.page.get_by_role("button", name=name, exact=True).first.click()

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
