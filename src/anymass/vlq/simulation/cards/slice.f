      logical function dummy_cuts(p)
c     Keeps a slice of m_ZWj, where j is the jet closest to the W.
c     The Z's legs come first, then the W's, then the two jets.
      implicit none
      include 'nexternal.inc'
      double precision p(0:3,nexternal), w(0:3), total(0:3), m, r2
      integer near
      w = sum(p(:,nexternal/2+1:nexternal-2), 2)
      near = nexternal
      if (r2(p(0,near-1), w) .lt. r2(p(0,near), w)) near = near - 1
      total = sum(p(:,3:nexternal-2), 2) + p(:,near)
      m = sqrt(max(total(0)**2 - sum(total(1:3)**2), 0d0))
      dummy_cuts = m .ge. $low .and. m .lt. $high
      return
      end
