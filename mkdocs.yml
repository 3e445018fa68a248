site_name: condist
site_description: Predict the whole distribution of a response

theme:
  name: material
  # Web fonts would come from another host.
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer, search.highlight]

nav:
  - Home: index.md
  - Getting started:
      - tutorial.md
      - choosing.md
      - migration.md
  - Models:
      - index-models.md
      - inference.md
      - orders-and-censoring.md
      - splines.md
      - densities.md
      - survival.md
  - Working with them:
      - inputs.md
      - evaluation.md
      - time-series.md
      - explaining.md
      - gam-report.md
      - multilevel-report.md
      - survival-report.md
  - Reference:
      - api.md
      - methods.md
      - storage.md
  - Measurements:
      - accuracy.md
      - performance.md
      - replication.md
  - contributing.md

# With --strict, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

exclude_docs: |
  *.py
  __pycache__

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              # Types are those of the signature, and self-evident parameters need no text.
              warn_missing_types: false
            extensions: [docs/as_imported.py]
            filters: public
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
