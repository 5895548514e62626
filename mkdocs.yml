# The manual as a site: `make docs` builds it with Zensical, which reads this format.
site_name: Stepmill
site_dir: build/site
theme:
  font: false # so that a page loads no font from another host
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
extra_css: [site.css]
validation:
  links: {not_found: warn, anchors: warn}
markdown_extensions:
  - md_in_html
  - tables
  - toc: {permalink: true}
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences:
      custom_fences:
        - {name: mermaid, class: mermaid, format: !!python/name:pymdownx.superfences.fence_code_format ""}
nav:
  - Start:
      - Contents: index.md
      - Tutorial: tutorial.md
      - Concepts: concepts.md
      - Recipes: recipes.md
      - Tasks from MM-INF: tasks.md
      - Standard functions: functions.md
      - Troubleshooting: troubleshooting.md
  - Write a task:
      - Prompts and your own functions: custom-tasks.md
      - Conditions and loops: flow.md
      - Checking answers: quality.md
      - Conversations and tools: conversations.md
      - Labels and cascades: labels.md
      - Embeddings and duplicates: embeddings.md
      - Inputs and media: inputs.md
      - Exports: exports.md
      - From Python: python.md
  - Look at the results:
      - The report: report.md
      - Review and measures: review.md
      - Resuming and the run folder: resuming.md
  - Models:
      - Engines: engines.md
      - Hosted services: services.md
      - Cost and batches: cost.md
  - Scale:
      - Large runs: scale.md
      - Many machines: cluster.md
      - Performance: performance.md
  - Agents:
      - Your own: agents.md
      - Search: search.md
      - Web: web.md
      - Skills: skills.md
      - Site navigation: navigation.md
  - Look up:
      - Keys and flags: reference.md
      - Errors and limits: errors.md
      - Not run for real: not-run.md
      - Architecture: architecture.md
