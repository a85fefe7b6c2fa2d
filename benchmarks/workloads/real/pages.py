"""Jinja compiles and renders templates: generated code, and many short strings."""

from jinja2 import DictLoader, Environment

TEMPLATES = {
    "base": "<h1>{% block title %}{% endblock %}</h1>{% block body %}{% endblock %}",
    "list": """{% extends "base" %}{% block title %}{{ title | title }}{% endblock %}
        {% macro cell(value) %}<td>{{ value | string | truncate(20) }}</td>{% endmacro %}
        {% block body %}{% for row in rows | sort(attribute="price") %}
        <tr>{{ cell(row.name) }}{{ cell(row.price) }}</tr>{% endfor %}{% endblock %}""",
}
rows = [{"name": f"item <{number}>", "price": number * 37 % 101} for number in range(600)]
size = 0
for page in range(100):
    template = Environment(loader=DictLoader(TEMPLATES), autoescape=True).get_template("list")
    size += len(template.render(title=f"page {page}", rows=rows))
print(size)
