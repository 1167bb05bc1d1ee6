"""How every result shows itself."""

from abc import ABC, abstractmethod


class Shown(ABC):
    @abstractmethod
    def text(self, *, full: bool = False) -> str:
        """The view in 80 columns. A long model is grouped by kind of layer, unless `full`."""

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        # The one import that runs upward: notebooks ask the record itself.
        from nnvitals.report.html.render import to_notebook

        return to_notebook(self)
