! Evaluates one of MadGraph's matrix elements on many events, with the weight of each colour flow.
module flows
  real(8) :: total(16)
end module

subroutine add_flows(amplitude, count)
  use flows
  integer :: count
  complex(8) :: amplitude(count)
  total(:count) = total(:count) + real(amplitude)**2 + aimag(amplitude)**2
end subroutine

subroutine read_parameters() bind(c)
  character(512) :: path
  path = "param_card.dat"
  call setpara(path)
end subroutine

subroutine evaluate(element, events, legs, count, momenta, squared, by_flow) bind(c)
  use flows
  integer, value :: element, events, legs, count
  real(8) :: momenta(4, legs, events), squared(events), by_flow(count, events)
  integer :: k
  do k = 1, events
    total = 0
    select case (element)
$cases
    end select
    by_flow(:, k) = total(:count)
  end do
end subroutine
