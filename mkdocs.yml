site_name: maxent
strict: true
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
extra_css: [site.css]
exclude_docs: |
  reference.py
  __pycache__/

nav:
  - index.md
  - Guides:
      - distributions.md
      - densities.md
      - graphs.md
      - weighting.md
      - classifiers.md
      - formulas.md
      - choices.md
      - inference.md
      - species.md
      - large-data.md
      - plots-and-saving.md
      - moving.md
  - Recipes:
      - Finance: recipes-finance.md
      - Physical and life sciences: recipes-science.md
      - People and language: recipes-people.md
  - Reference:
      - failures.md
      - theory.md
      - performance.md
      - api.md
      - changelog.md
      - architecture.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight:
      noclasses: true
  - toc:
      # Keeps Greek letters in anchors, as code hosts do.
      slugify: !!python/name:markdown.extensions.toc.slugify_unicode

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            extensions: [docs/reference.py]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
