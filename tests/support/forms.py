"""Reads a form from a page and sends it, as a browser would."""

import re
from html.parser import HTMLParser


class Tab(HTMLParser):
    """The page's form that has a control of this name."""

    def __init__(self, client, path, control):
        super().__init__()
        self._client, self._path, self._control = client, path, control
        self._show(client.get(path))

    def _show(self, response):
        self.response, self._forms, self._open = response, [], None
        self.reset()
        self.feed(re.sub(r"(?s)<template.*?</template>", "", response.text))
        self._action, self.values = next(form for form in self._forms if self._control in form[1])

    def send(self, **changes):
        """A page that comes back takes this one's place. None clears a tick."""
        values = {name: value for name, value in (self.values | changes).items() if value is not None}
        response = self._client.post(self._action or self._path, values)
        if response.status_code == 200:
            self._show(response)
        return response

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form":
            self._forms.append((given.get("action"), {}))
        elif tag == "option" and self._open is not None:
            if "selected" in given or not (self._open or self._is_multiple):
                self._open[:] = [*(self._open if self._is_multiple else ()), given.get("value")]
        elif tag in ("input", "select", "textarea") and "name" in given and "disabled" not in given:
            values = self._forms[-1][1].setdefault(given["name"], [])
            if tag != "input":
                self._open, self._is_multiple = values, "multiple" in given
                values += [""] if tag == "textarea" else []
            elif given.get("type") not in ("checkbox", "radio"):
                values.append(given.get("value", ""))
            elif "checked" in given:
                values.append(given.get("value", "on"))

    def handle_data(self, data):
        if self._open and self._open[-1] is None:  # an option without a value sends its text
            self._open[-1] = data
        if self.lasttag == "textarea" and self._open is not None:
            self._open[-1] += data.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self._open = None
