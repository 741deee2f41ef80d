"""Not here. Importing it says what to write instead."""

from ..missing import no_module

raise no_module(__name__)
