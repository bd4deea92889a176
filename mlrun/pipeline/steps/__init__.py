"""The catalogue of steps. Every module here is imported, so a new step is one `@step` declaration in any file."""
