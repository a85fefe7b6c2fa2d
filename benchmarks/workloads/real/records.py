"""SQLAlchemy stores and queries rows in SQLite: many layers, and many objects."""

from sqlalchemy import ForeignKey, create_engine, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship


class Base(DeclarativeBase):
    pass


class Customer(Base):
    __tablename__ = "customers"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    orders: Mapped[list["Order"]] = relationship()


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    customer_id: Mapped[int] = mapped_column(ForeignKey("customers.id"), index=True)
    amount: Mapped[int]


engine = create_engine("sqlite://")
Base.metadata.create_all(engine)
with Session(engine) as session:
    for number in range(3000):
        orders = [Order(amount=number % (each + 7)) for each in range(4)]
        session.add(Customer(name=f"customer {number}", orders=orders))
    session.commit()
    customers = session.scalars(select(Customer))
    print(sum(order.amount for customer in customers for order in customer.orders))
