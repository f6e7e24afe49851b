"""HTML, for the report and for notebooks."""


def render(template: str, **values: object) -> str:
    """Fills in one of the files in `templates/`, escaping every value."""
    from jinja2 import Environment, PackageLoader, StrictUndefined  # imported late, to start faster

    environment = Environment(
        loader=PackageLoader("cate_sweep.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(values)
