from alembic import context

context.configure(context.config.attributes["connection"], transactional_ddl=True)
with context.begin_transaction():
    context.run_migrations()
