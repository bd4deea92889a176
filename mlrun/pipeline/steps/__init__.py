"""The catalogue of steps, a file per kind. A new step is one declaration here."""
